apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir
spec:
  # The autoscaler sets the replicas. A number here would undo its work at each apply.
  minReadySeconds: 5
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: weir }
  template:
    metadata:
      labels: { app.kubernetes.io/name: weir }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: weir }
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: weir }
      containers:
        - name: weir
          image: weir
          args: [serve]
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - { name: WEIR_LISTEN, value: "0.0.0.0:50051" }
            - { name: WEIR_HTTP, value: "0.0.0.0:8080" }
            - { name: WEIR_ADVERTISE, value: "$(POD_IP):50051" }
            - { name: WEIR_RULES, value: /etc/weir/weir.yaml }
            - { name: WEIR_ACCESS, value: /etc/weir-access/access.yaml }
            - name: WEIR_CLIENT_TOKEN
              valueFrom:
                secretKeyRef: { name: weir-credentials, key: client-token }
            - name: WEIR_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: weir-credentials, key: admin-token }
            # The memory store sizes itself to the heap. Change this and the memory limit together.
            - { name: NODE_OPTIONS, value: --max-old-space-size=640 }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: http, containerPort: 8080 }
          # No CPU limit: throttling would stall decisions past their deadline.
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 1Gi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          lifecycle:
            # The Service must stop sending new connections before SIGTERM starts the drain.
            preStop:
              sleep: { seconds: 5 }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            # The whole folder: a subPath would never be updated.
            - { name: rules, mountPath: /etc/weir, readOnly: true }
            - { name: access, mountPath: /etc/weir-access, readOnly: true }
      volumes:
        - name: rules
          configMap: { name: weir-rules }
        - name: access
          configMap: { name: weir-access }
