{{- if .Values.monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  {{- include "modelrecipe.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "modelrecipe.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: metrics, honorLabels: true}  # `namespace` is the recipe's
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}-engines
  {{- include "modelrecipe.monitoringMetadata" . | nindent 2 }}
spec:
  namespaceSelector: {{ toJson (empty .Values.namespaces | ternary (dict "any" true) (dict "matchNames" .Values.namespaces)) }}
  selector:
    matchLabels: {modelrecipe.dev/pool: worker}
  podMetricsEndpoints:
    - portNumber: 8000
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_label_modelrecipe_dev_recipe], targetLabel: recipe}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  {{- include "modelrecipe.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  {{- include "modelrecipe.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  modelrecipe.json: {{ .Files.Get "files/dashboard.yaml" | fromYaml | toJson | quote }}
{{- end }}
