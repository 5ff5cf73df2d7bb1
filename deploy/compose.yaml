# perch with Prometheus and Grafana. From this directory:
#   GRAFANA_PASSWORD=... docker compose up --build
name: perch

services:
  perch:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        AGENTS: ${AGENTS:-}
    image: perch
    restart: unless-stopped
    # Passed on if they are set where Compose runs.
    environment:
      - ANTHROPIC_API_KEY
      - CODEX_API_KEY
      - OPENAI_API_KEY
    ports:
      - 127.0.0.1:7410:7410
      - 127.0.0.1:7411:7411
    volumes:
      - ./compose/config.toml:/etc/perch/config.toml:ro
      - state:/var/lib/perch
      - workspace:/workspace

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the Grafana user admin}
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./compose/grafana-source.yml:/etc/grafana/provisioning/datasources/perch.yml:ro
      - ./compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/perch.yml:ro
      - ./grafana.json:/etc/grafana/dashboards/perch.json:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  workspace:
  prometheus:
  grafana:
