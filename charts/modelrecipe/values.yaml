# The image of the operator and of download Jobs. Build and push it as docs/install.md shows.
image:
  repository: modelrecipe
  tag: ""  # default: the chart's appVersion
  pullPolicy: IfNotPresent

# One leads and the others stand by.
replicas: 2

crds:
  install: true

# The operator's own pod.
operator:
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  # Set to null on OpenShift, which assigns its own.
  runAsUser: 1000
  imagePullSecrets: []
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  env: []
  volumes: []
  volumeMounts: []

# These need the Prometheus Operator's CRDs, and Grafana's dashboard sidecar.
monitoring:
  podMonitors: false
  alerts: false
  dashboard: false
  labels: {}

# The rest are the installation's settings; docs/fields.md describes each.
namespaces: []
hub: {}
registries: {}
gpus: []
scaleFromZero: []
autoscalerGrace: 30s
podDefaults: {}
cacheDefaults: {}
allowPrivilegedPods: false
