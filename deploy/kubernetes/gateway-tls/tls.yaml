apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: taskgate
  namespace: taskgate
spec:
  template:
    spec:
      containers:
        - name: taskgate
          env:
            - { name: TASKGATE_TLS_CERT, value: /run/tls/tls.crt }
            - { name: TASKGATE_TLS_KEY, value: /run/tls/tls.key }
            - { name: TASKGATE_CONTROL_TLS_CERT, value: /run/tls/tls.crt }
            - { name: TASKGATE_CONTROL_TLS_KEY, value: /run/tls/tls.key }
          startupProbe: { httpGet: { scheme: HTTPS } }
          livenessProbe: { httpGet: { scheme: HTTPS } }
          readinessProbe: { httpGet: { scheme: HTTPS } }
          volumeMounts:
            - { name: tls, mountPath: /run/tls, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: taskgate-tls }
