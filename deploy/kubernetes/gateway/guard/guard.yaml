apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: taskgate
spec:
  replicas: 3
  serviceName: taskgate-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: taskgate }
  template:
    metadata:
      labels: { app.kubernetes.io/name: taskgate }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before the stop, TASKGATE_GRACE, and time to sync the journal.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: taskgate }
      containers:
        - name: taskgate
          image: taskgate
          env:
            # One token for all replicas, since a host cannot choose which one answers.
            - name: TASKGATE_CONTROL_TOKEN
              valueFrom: { secretKeyRef: { name: taskgate, key: control-token } }
            - name: STORE_PASSWORD
              valueFrom: { secretKeyRef: { name: taskgate, key: store-password } }
            - { name: TASKGATE_STORE, value: "redis://:$(STORE_PASSWORD)@valkey:6379" }
            - { name: TASKGATE_GRACE, value: "30" }
            - { name: TASKGATE_WORKERS, value: "2" }
            - { name: SHOP_URL, value: "https://shop.tools.svc:8443" }
            - name: SHOP_KEY
              valueFrom: { secretKeyRef: { name: taskgate, key: shop-key } }
          ports:
            - { name: agents, containerPort: 8080 }
            - { name: control, containerPort: 8081 }
          # The listeners open only once the journal has been read.
          startupProbe:
            httpGet: { path: /healthz, port: control }
            periodSeconds: 2
            failureThreshold: 150
          # Not /readyz: a restart mends neither a full disk nor a lost store.
          livenessProbe:
            httpGet: { path: /healthz, port: control }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: control }
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # SIGTERM closes the agents' listener, so first let the Service stop sending to it.
            preStop: { sleep: { seconds: 5 } }
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: policy, mountPath: /etc/taskgate, readOnly: true }
            - { name: journal, mountPath: /var/lib/taskgate }
      volumes:
        - name: policy
          configMap: { name: taskgate-policy }
  volumeClaimTemplates:
    - metadata: { name: journal }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 10Gi } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: taskgate
spec:
  maxUnavailable: 1
  # While the store is down no replica is ready, which must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: taskgate }
