# Gives each pod the name that config.toml advertises.
apiVersion: v1
kind: Service
metadata:
  name: perch-nodes
spec:
  clusterIP: None
  # A pod that drains, or whose disk is full, still has sessions that the others must reach.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: perch
  ports:
    - { name: peers, port: 7412, targetPort: peers }
    - { name: http, port: 7411, targetPort: http }
---
# For clients. Any node takes any call.
apiVersion: v1
kind: Service
metadata:
  name: perch
spec:
  selector:
    app.kubernetes.io/name: perch
  ports:
    - { name: api, port: 7410, targetPort: api }
