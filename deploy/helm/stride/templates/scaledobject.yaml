{{- if .Values.autoscaling.enabled }}
{{- $scaling := .Values.autoscaling }}
{{- $pool := include "stride.consumerSetting" (list . "pool" "default") }}
{{- $matchers := list (printf "pool=%q" $pool) `state="pending"` $scaling.matchers | compact | join "," }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ include "stride.name" . }}-consumer
  labels:
    {{- include "stride.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ include "stride.name" . }}-consumer
  minReplicaCount: {{ $scaling.minReplicas }}
  maxReplicaCount: {{ $scaling.maxReplicas }}
  cooldownPeriod: {{ $scaling.scaleDownDelaySeconds }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: {{ $scaling.scaleDownDelaySeconds }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "autoscaling needs autoscaling.prometheusAddress" $scaling.prometheusAddress | quote }}
        # Not a sum: the old and the new leader may both be seen for a moment.
        query: {{ printf "max(stride_ranges{%s})" $matchers | toYaml }}
        threshold: {{ $scaling.pendingRangesPerConsumer | quote }}
{{- end }}
