"""NVML. `client` runs in the agent; `server`, `cards` and `gateway` run in its child."""
