apiVersion: v1
kind: Namespace
metadata:
  name: modelrecipe-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
