apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: taskgate
resources: [namespace.yaml, guard.yaml, services.yaml, store.yaml, network.yaml, ../../../policy]
configMapGenerator:
  - name: valkey
    files: [valkey.conf]
