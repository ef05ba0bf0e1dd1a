"""What NVIDIA's drivers say in the kernel's log, live or saved."""
