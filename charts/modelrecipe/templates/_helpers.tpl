{{- define "modelrecipe.selector" -}}
app.kubernetes.io/name: modelrecipe
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "modelrecipe.metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "modelrecipe.selector" . | nindent 2 }}
{{- end }}

{{- define "modelrecipe.monitoringMetadata" -}}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "modelrecipe.selector" . | nindent 2 }}
  {{- with .Values.monitoring.labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "modelrecipe.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "modelrecipe.settings" -}}
{{ toYaml (omit .Values "image" "replicas" "crds" "operator" "monitoring" "global") }}
{{- end }}

{{/* A role and its binding to the operator. Takes root, name, rules, and namespace or "". */}}
{{- define "modelrecipe.grant" -}}
{{- $kind := ternary "Role" "ClusterRole" (ne .namespace "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .root.Release.Name }}, namespace: {{ .root.Release.Namespace }}}
{{- end }}
