# Run agents here. The policy selects every pod, so no label that one carries or lacks frees it.
apiVersion: v1
kind: Namespace
metadata:
  name: agents
  labels:
    # Among other things this bars `hostNetwork`, to which no network policy applies.
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-through-the-guard
  namespace: agents
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    # The host hands an agent its work and its task's token.
    - from:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: app } }
          podSelector: { matchLabels: { taskgate/role: host } }
  egress:
    - to:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: taskgate } }
          podSelector: { matchLabels: { app.kubernetes.io/name: taskgate } }
      ports: [{ port: 8080 }]
    - to:
        - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: kube-system } }
          podSelector: { matchLabels: { k8s-app: kube-dns } }
      ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
