# For Compose, whose DNS gives the address of every replica.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [/prometheus/alerts.yaml]
scrape_configs:
  - job_name: timeomni
    dns_sd_configs:
      - {names: [gateway, workers], type: A, port: 8000}
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: role}
