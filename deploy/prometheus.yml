# prometheus --config.file=deploy/prometheus.yml --web.listen-address=127.0.0.1:9090
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: perch
    static_configs:
      # `http.listen` in perch's config.toml.
      - targets: ["127.0.0.1:7411"]
