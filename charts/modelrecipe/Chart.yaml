apiVersion: v2
name: modelrecipe
description: A Kubernetes operator that checks, downloads, serves and proves LLM recipes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
