apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "modelrecipe.metadata" . | nindent 2 }}
data:
  settings.yaml: |
    {{- include "modelrecipe.settings" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "modelrecipe.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "modelrecipe.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "modelrecipe.selector" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include "modelrecipe.settings" . | sha256sum }}
    spec:
      {{- $pod := .Values.operator }}
      serviceAccountName: {{ .Release.Name }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        {{- with $pod.runAsUser }}
        runAsUser: {{ . }}
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $pod $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "modelrecipe.selector" . | nindent 14 }}
      containers:
        - name: operator
          image: {{ include "modelrecipe.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [modelrecipe, operator]
          args:
            - --config=/settings/settings.yaml
            - --lease-namespace=$(NAMESPACE)
            - --listen=:8080
            - --json-logs
          env:
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: MODELRECIPE_IMAGE
              value: {{ include "modelrecipe.image" . | quote }}
            {{- with $pod.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson $pod.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /settings, readOnly: true}
            {{- with $pod.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: settings
          configMap: {name: {{ .Release.Name }}}
        {{- with $pod.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
