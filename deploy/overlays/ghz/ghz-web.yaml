apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ghz-web
spec:
  serviceName: ghz-web
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: ghz-web }
  template:
    metadata:
      labels: { app.kubernetes.io/name: ghz-web }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: ghz-web
          image: ghz
          command: [ghz-web]
          env:
            - { name: GHZ_SERVER_PORT, value: "8080" }
            - { name: GHZ_DATABASE_CONNECTION, value: /data/ghz.db }
          ports:
            - { name: http, containerPort: 8080 }
          resources:
            requests: { cpu: 50m, memory: 64Mi }
            limits: { memory: 512Mi }
          readinessProbe:
            httpGet: { path: /api/info/, port: http }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: ghz-web
spec:
  selector: { app.kubernetes.io/name: ghz-web }
  ports:
    - { name: http, port: 8080 }
---
# ghz-web has no login. Only ghz and weir bench reach it; people use kubectl port-forward.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ghz-web
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: ghz-web }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - { key: app.kubernetes.io/name, operator: In, values: [ghz, weir] }
      ports:
        - port: http
