global:
  scrape_interval: 5s
  evaluation_interval: 15s

# This path holds both in the repository and in the container.
rule_files:
  - ../prometheus/alerts.yml

scrape_configs:
  # A service's name resolves to the address of each of its containers.
  - job_name: stride
    dns_sd_configs:
      - names: [producer, consumer]
        type: A
        port: 9470
        refresh_interval: 5s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: component
