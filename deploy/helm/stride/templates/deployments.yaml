{{- range $component := list "producer" "consumer" }}
{{- $own := get $.Values $component }}
{{- $isConsumer := eq $component "consumer" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "stride.name" $ }}-{{ $component }}
  labels:
    {{- include "stride.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
spec:
  {{- if not (and $isConsumer $.Values.autoscaling.enabled) }}
  replicas: {{ $own.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "stride.selector" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "stride.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
      annotations:
        checksum/config: {{ sha256sum $.Values.config | quote }}
        {{- if $.Values.scrape }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "9470"
        prometheus.io/path: /metrics
        {{- end }}
        {{- with $own.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- if $isConsumer }}
      terminationGracePeriodSeconds: {{ include "stride.terminationSeconds" $ }}
      {{- end }}
      automountServiceAccountToken: false
      # A Service named stride would otherwise add STRIDE_* variables of its own.
      enableServiceLinks: false
      {{- with $.Values.serviceAccountName }}
      serviceAccountName: {{ . | quote }}
      {{- end }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $own $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: {{ $component }}
          {{- /* YAML reads a bare tag as a number, which would be printed with an exponent. */}}
          {{- $tag := $.Values.image.tag | default $.Chart.AppVersion }}
          {{- if kindIs "float64" $tag }}
          {{- if ne (floor $tag) $tag }}{{ fail "write image.tag in quotes" }}{{ end }}
          {{- $tag = int64 $tag }}
          {{- end }}
          image: "{{ $.Values.image.repository }}:{{ $tag }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [stride-{{ $component }}, --config, /etc/stride/stride.toml, --listen, "0.0.0.0:9470"]
          # So that `kubectl exec ... -- stride jobs` finds the file.
          workingDir: /etc/stride
          {{- with $.Values.existingSecret }}
          envFrom:
            - secretRef:
                name: {{ . | quote }}
          {{- end }}
          {{- with $.Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: http
              containerPort: 9470
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml $own.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/stride
              readOnly: true
            - name: tmp
              mountPath: /tmp
            {{- with $.Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "stride.name" $ }}
        - name: tmp
          emptyDir: {}
        {{- with $.Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
