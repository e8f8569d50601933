# Shards behind HAProxy, with Prometheus and Grafana: kubectl apply -k deploy
# docs/deployment.md says what to create first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: optatlas

resources:
  - kubernetes/shards.yaml
  - kubernetes/haproxy.yaml
  - kubernetes/monitoring.yaml

# Name the registry that you pushed the image to.
images:
  - {name: optatlas, newName: registry.example.com/optatlas, newTag: 0.1.0}

configMapGenerator:
  - name: optatlas
    # Where browsers reach HAProxy's port 7428.
    literals: ["PAGES_URL=https://localhost:7428"]
  - name: haproxy
    files: [haproxy/haproxy.cfg, haproxy/buckets.map, haproxy/pinned.map]
  - name: prometheus
    files: [prometheus/prometheus.yml, prometheus/alerts.yml, kubernetes/targets.yml]
  - name: grafana
    envs: [grafana/grafana.env]
  - name: grafana-files
    files:
      - grafana/provisioning/datasource.yml
      - grafana/provisioning/dashboards.yml
      - grafana/dashboards/fleet.json
      - grafana/dashboards/run.json
      - grafana/dashboards/service.json
