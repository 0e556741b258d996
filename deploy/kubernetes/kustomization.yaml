apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - sweeper.yaml

# The ConfigMap's name carries a hash of the file, so changing a rule rolls the pods.
configMapGenerator:
  - name: weir
    files:
      - proxy.hcl

# Write the password of the Redis user "weir" to redis-password, which git ignores. Nothing builds until you do.
secretGenerator:
  - name: weir
    files:
      - redis-password
    # With no hash in the name, a new password reaches the running pods and rolls none.
    options:
      disableNameSuffixHash: true
