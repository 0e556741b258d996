apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml

# The ConfigMap's name carries a hash of the file, so changing a rule rolls the pods.
configMapGenerator:
  - name: weir
    files:
      - proxy.hcl
