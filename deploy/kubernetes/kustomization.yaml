# A cluster of perch nodes. docs/kubernetes.md says what to change, and which Secrets to make first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: perch
resources:
  - namespace.yaml
  - services.yaml
  - statefulset.yaml
  - disruption-budget.yaml
  - network-policy.yaml
# Its name has a hash of the file, so a change replaces the pods, one at a time.
configMapGenerator:
  - name: perch-config
    files: [config.toml]
# What deploy/Dockerfile builds.
images:
  - name: perch
    newName: registry.example.com/perch
    newTag: "0.1.0"
