# The view across shards. Leave this file out if the cluster has its own Prometheus and Grafana.
apiVersion: v1
kind: Service
metadata:
  name: prometheus
spec:
  selector: {app: prometheus}
  ports:
    - {name: http, port: 9090}
---
# Prometheus has no password.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: prometheus
spec:
  podSelector:
    matchLabels: {app: prometheus}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: grafana}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: prometheus
spec:
  serviceName: prometheus
  selector:
    matchLabels: {app: prometheus}
  template:
    metadata:
      labels: {app: prometheus}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prometheus
          image: prom/prometheus:v3.5.0
          readinessProbe:
            httpGet: {path: /-/ready, port: 9090}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /prometheus}
            - {name: config, mountPath: /etc/prometheus, readOnly: true}
            - {name: secrets, mountPath: /etc/optatlas, readOnly: true}
      volumes:
        - name: config
          configMap: {name: prometheus}
        - name: secrets
          secret:
            secretName: optatlas
            items:
              - {key: certificate.pem, path: certificate.pem}
              - {key: read-token, path: read-token}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: grafana
spec:
  selector: {app: grafana}
  ports:
    - {name: http, port: 3000}
---
# All that it shows is provisioned, so it keeps no state.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: grafana
spec:
  selector:
    matchLabels: {app: grafana}
  template:
    metadata:
      labels: {app: grafana}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 472
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: grafana
          image: grafana/grafana:11.6.3
          envFrom:
            - configMapRef: {name: grafana}
          readinessProbe:
            httpGet: {path: /api/health, port: 3000}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: datasources, mountPath: /etc/grafana/provisioning/datasources, readOnly: true}
            - {name: providers, mountPath: /etc/grafana/provisioning/dashboards, readOnly: true}
            - {name: dashboards, mountPath: /etc/grafana/dashboards, readOnly: true}
            - {name: secrets, mountPath: /etc/optatlas, readOnly: true}
      volumes:
        - name: datasources
          configMap:
            name: grafana-files
            items:
              - {key: datasource.yml, path: optatlas.yml}
        - name: providers
          configMap:
            name: grafana-files
            items:
              - {key: dashboards.yml, path: optatlas.yml}
        - name: dashboards
          configMap:
            name: grafana-files
            items:
              - {key: fleet.json, path: fleet.json}
              - {key: run.json, path: run.json}
              - {key: service.json, path: service.json}
        - name: secrets
          secret:
            secretName: optatlas
            items:
              - {key: password, path: password}
