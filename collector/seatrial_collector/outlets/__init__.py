"""Where findings go: Prometheus, a webhook, Slurm."""
