apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: seatrial-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: seatrial-agent
  updateStrategy:
    # A faulty node's pod is never ready, and with the default of 1 would stop every update.
    rollingUpdate: {maxUnavailable: 25%}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: seatrial-agent
    spec:
      nodeSelector:
        nvidia.com/gpu.present: "true"
      # A node that is tainted for a fault has the most need of its agent.
      tolerations:
        - operator: Exists
      runtimeClassName: nvidia
      # NVML names processes by the host's PIDs, and the ranks of a job meet at the nodes' addresses.
      hostPID: true
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: agent
          image: seatrial
          args:
            - agent
            - --join=/etc/seatrial/join.toml
            - --name=$(NODE_NAME)
            - --system-root=/host
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # It sees every card, but asks for no nvidia.com/gpu, so jobs can still have them all.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
          # A fault shows as a pod that is not ready. As a liveness probe it would restart the agent,
          # which mends nothing and silences the one that reports it.
          readinessProbe:
            exec:
              command: [seatrial, check, --fail-on, faulty, --system-root, /host]
            periodSeconds: 120
            timeoutSeconds: 60
            failureThreshold: 1
          # No limits: a run's workers are in this container, and a throttled one would look like a slow card.
          resources:
            requests: {cpu: 50m, memory: 256Mi}
          # No lesser setting opens /dev/kmsg and /dev/ipmi0 to a container.
          securityContext:
            privileged: true
            runAsUser: 0
          volumeMounts:
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: state, mountPath: /var/lib/seatrial}
            - {name: join, mountPath: /etc/seatrial, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: host, hostPath: {path: /}}
        # The node's credential and its unsent results must outlive the pod.
        - {name: state, hostPath: {path: /var/lib/seatrial-pod, type: DirectoryOrCreate}}
        - {name: join, secret: {secretName: seatrial-join, defaultMode: 0400}}
        - {name: shm, emptyDir: {medium: Memory}}
