# Independent servers, each with its own database. They know nothing of each other.
apiVersion: v1
kind: Service
metadata:
  name: shards
spec:
  clusterIP: None
  # A shard that cannot write can still be read and scraped.
  publishNotReadyAddresses: true
  selector: {app: optatlas}
  ports:
    - {name: grpc, port: 7427}
    - {name: http, port: 7428}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: optatlas
spec:
  serviceName: shards
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: optatlas}
  template:
    metadata:
      labels: {app: optatlas}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: optatlas
          image: optatlas
          command:
            - optatlas-server
            - --listen=0.0.0.0:7427
            - --http=0.0.0.0:7428
            - --certificate=/etc/optatlas/certificate.pem
            - --key=/etc/optatlas/key.pem
            - --public-url=$(PAGES_URL)/$(POD)
          envFrom:
            - configMapRef: {name: optatlas}
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: OPTATLAS_TOKEN
              valueFrom:
                secretKeyRef: {name: optatlas, key: token}
            - {name: OPTATLAS_CA, value: /etc/optatlas/certificate.pem}
          ports:
            - {name: grpc, containerPort: 7427}
            - {name: http, containerPort: 7428}
          readinessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
          # Not /healthz: a restart does not empty a full disk.
          livenessProbe:
            tcpSocket: {port: http}
          startupProbe:
            tcpSocket: {port: http}
            failureThreshold: 60
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: data, mountPath: /var/lib/optatlas}
            - {name: secrets, mountPath: /etc/optatlas, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: secrets
          secret:
            secretName: optatlas
            items:
              - {key: certificate.pem, path: certificate.pem}
              - {key: key.pem, path: key.pem}
        - {name: scratch, emptyDir: {}}
  # Block storage: the server refuses a network file system.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
