apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The name ends in a hash of the files, so a change rolls the pods. List fact and lock files here too.
configMapGenerator:
  - name: taskgate-policy
    files: [policy.yaml]
