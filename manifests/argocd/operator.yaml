# The operator, from your clone of this repository. Set repoURL and image.repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: modelrecipe
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example/modelrecipe.git
    targetRevision: HEAD
    path: charts/modelrecipe
    helm:
      valuesObject:
        image: {repository: registry.example/modelrecipe}
  destination:
    server: https://kubernetes.default.svc
    namespace: modelrecipe-system
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
