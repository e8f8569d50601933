# Paths are relative to this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: optatlas
    scheme: https
    authorization:
      credentials_file: ../optatlas/read-token
    tls_config:
      ca_file: ../optatlas/certificate.pem
      server_name: optatlas
    # Listed, not discovered: a shard that is down must stay a target, to raise its alert.
    file_sd_configs:
      - files: [targets.yml]
