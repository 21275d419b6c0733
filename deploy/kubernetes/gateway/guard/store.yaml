# One server, on purpose: a failover to a replica that lags would forget charges.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: valkey
spec:
  replicas: 1
  serviceName: valkey
  selector:
    matchLabels: { app.kubernetes.io/name: valkey }
  template:
    metadata:
      labels: { app.kubernetes.io/name: valkey }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: valkey
          image: valkey/valkey:9.1.0
          command: [valkey-server, /etc/valkey/valkey.conf, --requirepass, "$(REDISCLI_AUTH)"]
          env:
            # Under this name, the probe's client finds it too.
            - name: REDISCLI_AUTH
              valueFrom: { secretKeyRef: { name: taskgate, key: store-password } }
          ports:
            - { name: valkey, containerPort: 6379 }
          livenessProbe:
            tcpSocket: { port: valkey }
            timeoutSeconds: 5
          # It accepts connections while it still loads its data.
          readinessProbe:
            exec: { command: [valkey-cli, -e, ping] }
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: { cpu: 250m, memory: 1280Mi }
            limits: { memory: 1280Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/valkey, readOnly: true }
            - { name: data, mountPath: /data }
      volumes:
        - name: config
          configMap: { name: valkey }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 5Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: valkey
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: valkey }
  ports: [{ name: valkey, port: 6379, targetPort: valkey }]
