apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: guarded-agent
resources: [namespace.yaml, pod.yaml, network.yaml, ../../policy]
images:
  - { name: taskgate, newName: taskgate, newTag: 0.1.0 }
  - { name: agent, newName: your-agent, newTag: 1.0.0 }
