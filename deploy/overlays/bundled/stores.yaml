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
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: weir-credentials, key: redis-password }
            - name: WEIR_REDIS
              value: redis://:$(REDIS_PASSWORD)@redis:6379
            - name: WEIR_ETCD
              value: http://etcd-0.etcd:2379,http://etcd-1.etcd:2379,http://etcd-2.etcd:2379
