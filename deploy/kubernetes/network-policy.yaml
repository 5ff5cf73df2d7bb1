# Sessions run inside the pods, so the egress rules are theirs too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: perch
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: perch
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: perch
      ports:
        - port: 7412
    - from:
        - namespaceSelector:
            matchLabels:
              perch/client: "true"
      ports:
        - port: 7410
    # /metrics and the dashboard, which have no TLS.
    - from:
        - namespaceSelector:
            matchLabels:
              perch/monitor: "true"
      ports:
        - port: 7411
  egress:
    - to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: perch
      ports:
        - port: 7412
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: etcd
      ports:
        - port: 2379
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
      ports:
        - { port: 53, protocol: UDP }
        - { port: 53, protocol: TCP }
    # Model providers, git hosts and the archive, at public addresses.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports:
        - port: 443
        - port: 22
