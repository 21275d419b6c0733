apiVersion: v1
kind: Service
metadata:
  name: taskgate
spec:
  selector: { app.kubernetes.io/name: taskgate }
  ports: [{ name: agents, port: 8080, targetPort: agents }]
---
apiVersion: v1
kind: Service
metadata:
  name: taskgate-control
spec:
  selector: { app.kubernetes.io/name: taskgate }
  ports: [{ name: control, port: 8081, targetPort: control }]
---
# For Prometheus, which must scrape each replica, and most of all one that is not ready.
apiVersion: v1
kind: Service
metadata:
  name: taskgate-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: taskgate }
  ports: [{ name: control, port: 8081, targetPort: control }]
