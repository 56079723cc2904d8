# Never runs by itself. To run it: kubectl -n weir create job --from=cronjob/ghz ghz-1
apiVersion: batch/v1
kind: CronJob
metadata:
  name: ghz
spec:
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      backoffLimit: 0
      activeDeadlineSeconds: 600
      ttlSecondsAfterFinished: 86400
      template:
        metadata:
          labels: { app.kubernetes.io/name: ghz }
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            fsGroup: 1000
            seccompProfile: { type: RuntimeDefault }
          initContainers:
            - name: load
              image: ghz
              command: [ghz, --config=/etc/ghz/acquire.json, --format=json, --output=/reports/report.json, "weir:50051"]
              env:
                - name: WEIR_CLIENT_TOKEN
                  valueFrom:
                    secretKeyRef: { name: weir-credentials, key: client-token }
              resources:
                requests: { cpu: 500m, memory: 128Mi }
                limits: { memory: 512Mi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: config, mountPath: /etc/ghz, readOnly: true }
                - { name: reports, mountPath: /reports }
          containers:
            - name: post
              image: ghz
              command: [curl, -fsS, -H, "content-type: application/json", --data-binary, "@/reports/report.json"]
              # Makes a project each time. To add to one, post to /api/projects/ID/ingest/.
              args: ["http://ghz-web:8080/api/ingest/"]
              resources:
                requests: { cpu: 50m, memory: 32Mi }
                limits: { memory: 256Mi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: reports, mountPath: /reports, readOnly: true }
          volumes:
            - name: config
              configMap: { name: ghz }
            - name: reports
              emptyDir: {}
