apiVersion: v1
kind: Service
metadata:
  name: {{ include "stride.name" . }}
  labels:
    {{- include "stride.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "stride.selector" . | nindent 4 }}
    app.kubernetes.io/component: producer
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
