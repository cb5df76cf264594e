# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [monitor.yaml]
configMapGenerator: # its name changes with its content, which restarts the pods
  - name: canonical-monitor
    files: [monitor.toml]
images:
  - name: canonical-monitor
    newName: registry.example/canonical-monitor # where you pushed the image built from deploy/Dockerfile
    newTag: 0.2.0
