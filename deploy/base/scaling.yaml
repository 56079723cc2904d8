apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: weir
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: weir }
  minReplicas: 3
  maxReplicas: 12
  metrics:
    # A node has one event loop, so it is full at about one core.
    - type: Resource
      resource:
        name: cpu
        target: { type: AverageValue, averageValue: 500m }
  behavior:
    scaleDown:
      policies:
        - { type: Pods, value: 1, periodSeconds: 60 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: weir }
