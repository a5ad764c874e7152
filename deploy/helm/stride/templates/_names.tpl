{{/* Short enough for "-producer" to fit in the 63 characters of a name. */}}
{{- define "stride.name" -}}
{{- $name := contains "stride" .Release.Name | ternary .Release.Name (printf "%s-stride" .Release.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end -}}

{{- define "stride.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "stride.labels" -}}
{{ include "stride.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}
