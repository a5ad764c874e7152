# For processes on this machine, each of which takes the first free port from 9470.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: stride
    static_configs:
      - targets:
          - 127.0.0.1:9470
          - 127.0.0.1:9471
          - 127.0.0.1:9472
          - 127.0.0.1:9473
          - 127.0.0.1:9474
