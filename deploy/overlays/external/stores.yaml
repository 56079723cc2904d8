apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir
spec:
  template:
    spec:
      containers:
        - name: weir
          env:
            - name: WEIR_REDIS
              valueFrom:
                secretKeyRef: { name: weir-credentials, key: redis-url }
            - name: WEIR_ETCD
              valueFrom:
                secretKeyRef: { name: weir-credentials, key: etcd-urls }
