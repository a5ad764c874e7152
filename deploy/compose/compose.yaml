# A whole cluster on one machine, for trying Stride out:
#
#   docker compose -f deploy/compose/compose.yaml up --build --scale consumer=3
name: stride

x-stride: &stride
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  environment:
    # This trial's server has no certificate, and its network is private.
    DATABASE_URL: postgres://stride:stride-local@postgres:5432/shop?sslmode=disable
    STRIDE_TOKEN: ${STRIDE_TOKEN:-stride-local}
  volumes:
    - ./stride.toml:/stride/stride.toml:ro
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }
    kafka: { condition: service_healthy }
  restart: on-failure

services:
  producer:
    <<: *stride
    command: [stride-producer, --config, stride.toml, --listen, "0.0.0.0:9470"]
    ports: ["127.0.0.1:9470:9470"]

  consumer:
    <<: *stride
    command: [stride-consumer, --config, stride.toml, --listen, "0.0.0.0:9470"]
    # Longer than [consumer] grace, so that the pieces under way can finish.
    stop_grace_period: 40s

  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=500]
    environment:
      POSTGRES_USER: stride
      POSTGRES_PASSWORD: stride-local
      POSTGRES_DB: shop
    volumes:
      - ./orders.sql:/docker-entrypoint-initdb.d/orders.sql:ro
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which opens only once the seed has been loaded.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, stride, --dbname, shop]
      interval: 2s
      retries: 60

  redis:
    image: redis:7
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 60

  kafka:
    image: apache/kafka:4.1.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 10s
      timeout: 20s
      retries: 12

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

volumes:
  postgres:
