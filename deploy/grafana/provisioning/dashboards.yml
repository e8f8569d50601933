apiVersion: 1
providers:
  - name: optatlas
    folder: optatlas
    type: file
    options:
      path: /etc/grafana/dashboards
