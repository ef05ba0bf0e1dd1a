"""NVML. `client` runs in the agent, `failure` on both sides, and the rest in the agent's child."""
