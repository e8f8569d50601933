# What trainers and browsers connect to.
apiVersion: v1
kind: Service
metadata:
  name: optatlas
spec:
  selector: {app: haproxy}
  ports:
    - {name: grpc, port: 7427}
    - {name: pages, port: 7428}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: haproxy
spec:
  replicas: 2
  # Two versions of the map must never serve at once.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: haproxy}
  template:
    metadata:
      labels: {app: haproxy}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Streams never end by themselves, and clients reconnect.
      terminationGracePeriodSeconds: 2
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: haproxy
          image: haproxy:3.0
          args: [-f, /etc/haproxy/haproxy.cfg]
          env:
            - {name: SECRETS, value: /etc/optatlas}
            - {name: GRPC_BIND, value: ":7427"}
            - {name: PAGES_BIND, value: ":7428"}
            # HAProxy's resolver needs whole names.
            - {name: SHARD_0_GRPC, value: "optatlas-0.shards.optatlas.svc.cluster.local:7427"}
            - {name: SHARD_0_HTTP, value: "optatlas-0.shards.optatlas.svc.cluster.local:7428"}
            - {name: SHARD_1_GRPC, value: "optatlas-1.shards.optatlas.svc.cluster.local:7427"}
            - {name: SHARD_1_HTTP, value: "optatlas-1.shards.optatlas.svc.cluster.local:7428"}
          ports:
            - {name: grpc, containerPort: 7427}
            - {name: pages, containerPort: 7428}
          readinessProbe:
            tcpSocket: {port: grpc}
          resources:
            requests: {cpu: 200m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/haproxy, readOnly: true}
            - {name: secrets, mountPath: /etc/optatlas, readOnly: true}
      volumes:
        - name: config
          configMap: {name: haproxy}
        - name: secrets
          secret:
            secretName: optatlas
            items:
              - {key: certificate.pem, path: certificate.pem}
              - {key: key.pem, path: certificate.pem.key}
