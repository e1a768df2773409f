apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "modelrecipe.metadata" . | nindent 2 }}
{{- $rules := .Files.Get "files/rules.yaml" | fromYaml }}
{{- $name := .Release.Name }}
{{ include "modelrecipe.grant" (dict "root" . "name" (print $name "-lease") "namespace" .Release.Namespace "rules" $rules.lease) }}
{{ include "modelrecipe.grant" (dict "root" . "name" (print $name "-cluster") "namespace" "" "rules" $rules.cluster) }}
{{- range .Values.namespaces | default (list "") }}
{{ include "modelrecipe.grant" (dict "root" $ "name" (print $name "-recipes") "namespace" . "rules" $rules.recipes) }}
{{- end }}
