# A folder of recipes. Set repoURL, path and the destination's namespace.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: recipes
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example/models.git
    targetRevision: HEAD
    path: recipes
  destination:
    server: https://kubernetes.default.svc
    namespace: models
  # An autoscaler or `kubectl scale` owns the count. Remove this to set replicas from Git.
  ignoreDifferences:
    - {group: modelrecipe.dev, kind: ModelRecipe, jsonPointers: [/spec/replicas]}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions:
      - CreateNamespace=true
      - RespectIgnoreDifferences=true
      - SkipDryRunOnMissingResource=true
    retry: {limit: 10}  # the CRD may arrive a moment later
