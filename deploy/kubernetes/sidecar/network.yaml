apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-by-default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# A policy sees the pod, not its containers: whatever the guard may reach, so may the agent.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agent
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: agent }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: app } }
          podSelector: { matchLabels: { taskgate/role: host } }
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } }
          podSelector: { matchLabels: { app.kubernetes.io/name: prometheus } }
      ports: [{ port: 8081 }]
    # The host hands the agent its work and its task's token.
    - from:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: app } }
          podSelector: { matchLabels: { taskgate/role: host } }
      ports: [{ port: 8000 }]
  egress:
    # For a tool or a model outside the cluster, add an `ipBlock`.
    - to:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: tools } }
      ports: [{ port: 8443 }]
    - to:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: kube-system } }
          podSelector: { matchLabels: { k8s-app: kube-dns } }
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
