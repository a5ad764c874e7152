apiVersion: v2
name: stride
description: Stride's producers and consumers. Bring your own database, Redis and Kafka.
type: application
version: 0.1.0
appVersion: 0.1.0
