apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [guard, agents.yaml]
images:
  - { name: taskgate, newName: taskgate, newTag: 0.1.0 }
