global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: taskgate
    static_configs:
      - targets: ["taskgate-control:8081"]
