# The server, Prometheus and Grafana on this machine. docs/deployment.md says how to get in.
name: optatlas

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-after-server: &after-server
  depends_on:
    optatlas: {condition: service_healthy}

x-built: &built
  build: {context: ., dockerfile: deploy/docker/Dockerfile}

services:
  optatlas:
    <<: [*confined, *built]
    command: [--public-url, "https://localhost:7428"]
    environment:
      OPTATLAS_HOSTS: optatlas ${OPTATLAS_HOSTS:-}
    ports: ["127.0.0.1:7427:7427", "127.0.0.1:7428:7428"]
    volumes:
      - optatlas:/var/lib/optatlas
      - for-prometheus:/run/for-prometheus
      - for-grafana:/run/for-grafana
    restart: unless-stopped

  # It has no password, so it has no published port: Grafana is the way to it.
  prometheus:
    <<: [*confined, *after-server]
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - for-prometheus:/etc/optatlas:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    <<: [*confined, *after-server]
    image: grafana/grafana:11.6.3
    env_file: deploy/grafana/grafana.env
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning/datasource.yml:/etc/grafana/provisioning/datasources/optatlas.yml:ro
      - ./deploy/grafana/provisioning/dashboards.yml:/etc/grafana/provisioning/dashboards/optatlas.yml:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - for-grafana:/etc/optatlas:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

  demo:
    <<: [*confined, *built, *after-server]
    profiles: [demo]
    entrypoint: [optatlas, demo, --server, "optatlas:7427", --pace, "30"]
    healthcheck: {disable: true}
    volumes:
      - optatlas:/var/lib/optatlas:ro

volumes:
  optatlas:
  for-prometheus:
  for-grafana:
  prometheus:
  grafana:
