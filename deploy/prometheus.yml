# The Prometheus of docker-compose.yml.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: natsleuth
    static_configs:
      - targets: ["natsleuth:18222"]
