# kubectl apply --server-side -k manifests/install
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - operator.yaml
images:
  - {name: modelrecipe, newName: modelrecipe}  # the repository that you pushed to
# Download Jobs run the operator's image.
replacements:
  - source: {kind: Deployment, fieldPath: spec.template.spec.containers.0.image}
    targets:
      - select: {kind: Deployment}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=MODELRECIPE_IMAGE].value"]
