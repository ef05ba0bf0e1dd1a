apiVersion: v1
kind: Service
metadata:
  name: seatrial-collector
spec:
  # Headless, so that no proxy hides the agents' addresses, at which the ranks of a job meet.
  clusterIP: None
  selector:
    app.kubernetes.io/name: seatrial-collector
  ports:
    - {name: grpc, port: 7431}
    - {name: metrics, port: 9431}
---
# A StatefulSet, because the state folder is named after the host, and a store has one writer.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: seatrial-collector
spec:
  serviceName: seatrial-collector
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: seatrial-collector
  template:
    metadata:
      labels:
        app.kubernetes.io/name: seatrial-collector
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        # Otherwise each start would open the private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: collector
          image: seatrial
          args:
            - collector
            - --listen=0.0.0.0:7431
            - --advertise=seatrial-collector.seatrial.svc
            - --metrics=0.0.0.0:9431
          ports:
            - {name: grpc, containerPort: 7431}
            - {name: metrics, containerPort: 9431}
          # The kubelet's gRPC probe speaks no TLS.
          readinessProbe:
            tcpSocket: {port: metrics}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/seatrial}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    # Block storage: SQLite is not safe on NFS and the like.
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
