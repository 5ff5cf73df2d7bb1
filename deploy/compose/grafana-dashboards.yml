apiVersion: 1
providers:
  - name: perch
    type: file
    options:
      path: /etc/grafana/dashboards
