apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "stride.name" . }}
  labels:
    {{- include "stride.labels" . | nindent 4 }}
data:
  {{- dict "stride.toml" .Values.config | toYaml | nindent 2 }}
