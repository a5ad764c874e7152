image:
  # Build deploy/Dockerfile, and push it where the cluster can pull it.
  repository: stride
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The text of stride.toml; give your own with --set-file config=stride.toml. A change restarts the pods.
# The chart reads [consumer] in it: `grace` for the termination period, and `pool` for autoscaling.
config: |
  [store]
  url = "${STORE_URL}"

  [redis]
  url = "${REDIS_URL}"

  [kafka]
  brokers = "kafka:9092"

  [api]
  token = "${STRIDE_TOKEN}"

# A Secret that you make. Each key becomes an environment variable, for ${NAME} in stride.toml.
existingSecret: stride

# For the pods of both kinds.
env: []
volumes: []
volumeMounts: []
serviceAccountName: ""
# Adds the prometheus.io annotations.
scrape: true

producer:
  # One leads, and the others stand by.
  replicas: 2
  resources:
    requests: { cpu: 50m, memory: 64Mi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

consumer:
  # Ignored with autoscaling.
  replicas: 3
  resources:
    requests: { cpu: 250m, memory: 128Mi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# In front of the producers' API and dashboard.
service:
  type: ClusterIP
  port: 9470

# Scales the consumers by the ranges that wait. Needs KEDA, and a Prometheus that scrapes the producers.
autoscaling:
  enabled: false
  prometheusAddress: ""
  # More label matchers, such as namespace="shop", if that Prometheus scrapes several clusters.
  matchers: ""
  pendingRangesPerConsumer: 10
  minReplicas: 1
  # Consumers beyond the topic's partitions, 32 by default, get no work.
  maxReplicas: 16
  # Nothing is pending while a run's last ranges are at work, so shrink only after this long.
  scaleDownDelaySeconds: 300
