apiVersion: v1
kind: Namespace
metadata:
  name: guarded-agent
  labels:
    # Among other things this bars `hostNetwork`, to which no network policy applies.
    pod-security.kubernetes.io/enforce: restricted
