apiVersion: v1
kind: Namespace
metadata:
  name: seatrial
  labels:
    # For the agent, which reads the host.
    pod-security.kubernetes.io/enforce: privileged
