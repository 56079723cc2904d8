apiVersion: v1
kind: Service
metadata:
  name: weir
  labels: { app.kubernetes.io/name: weir }
spec:
  selector: { app.kubernetes.io/name: weir }
  ports:
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c }
    - { name: http, port: 8080, targetPort: http }
