apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: perch
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: perch
