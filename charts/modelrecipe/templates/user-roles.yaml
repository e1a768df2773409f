apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [modelrecipe.dev]
    resources: [modelrecipes, modelrecipes/status, modelrecipes/scale, recipebenchmarks, recipebenchmarks/status]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [modelrecipe.dev]
    resources: [modelrecipes, modelrecipes/scale, recipebenchmarks]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
