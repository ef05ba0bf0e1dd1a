apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: seatrial
resources:
  - namespace.yaml
  - collector.yaml
  - agent.yaml
images:
  # No image is published. Build deploy/Dockerfile, push it, and name it here.
  - name: seatrial
    newName: registry.example.com/seatrial
    newTag: latest
