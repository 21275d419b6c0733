# A StatefulSet, so that the journal outlives the pod and a host can name the guard that holds its task.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agent
spec:
  replicas: 1
  serviceName: agent
  selector:
    matchLabels: { app.kubernetes.io/name: agent }
  template:
    metadata:
      labels: { app.kubernetes.io/name: agent }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The agent must not see the guard's process, whose environment has the keys.
      shareProcessNamespace: false
      # The agent stops first, and what is left of this must cover TASKGATE_GRACE.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: taskgate
          image: taskgate
          # This makes it a sidecar: it starts before the agent, and stops after it.
          restartPolicy: Always
          env:
            - { name: TASKGATE_LISTEN, value: "127.0.0.1:8080" }
            - name: TASKGATE_CONTROL_TOKEN
              valueFrom: { secretKeyRef: { name: taskgate, key: control-token } }
            # While the guard restarts, the agent could take its port. A host that checks the
            # certificate does not then hand it the control token.
            - { name: TASKGATE_CONTROL_TLS_CERT, value: /run/tls/tls.crt }
            - { name: TASKGATE_CONTROL_TLS_KEY, value: /run/tls/tls.key }
            - { name: TASKGATE_GRACE, value: "30" }
            - { name: TASKGATE_WORKERS, value: "1" }
            - { name: SHOP_URL, value: "https://shop.tools.svc:8443" }
            - name: SHOP_KEY
              valueFrom: { secretKeyRef: { name: taskgate, key: shop-key } }
          ports:
            - { name: control, containerPort: 8081 }
          startupProbe:
            httpGet: { path: /healthz, port: control, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: control, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: control, scheme: HTTPS }
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: policy, mountPath: /etc/taskgate, readOnly: true }
            - { name: tls, mountPath: /run/tls, readOnly: true }
            - { name: journal, mountPath: /var/lib/taskgate }
      containers:
        # Give it no Secret of the guard's, and none of its volumes.
        - name: agent
          image: agent
          env:
            - { name: GUARD_URL, value: "http://127.0.0.1:8080" }
          ports:
            - { name: work, containerPort: 8000 }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: policy
          configMap: { name: taskgate-policy }
        - name: tls
          secret: { secretName: taskgate-tls }
        - name: scratch
          emptyDir: { sizeLimit: 1Gi }
  volumeClaimTemplates:
    - metadata: { name: journal }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 2Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: agent
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: agent }
  ports:
    - { name: work, port: 8000 }
    - { name: control, port: 8081 }
