apiVersion: v1
kind: ServiceAccount
metadata:
  name: perch
# perch does not call Kubernetes, and an agent should not.
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: perch
spec:
  replicas: 3
  serviceName: perch-nodes
  # No node waits for another. An update still replaces one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  # A volume holds a node's identity and its results.
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Retain, whenScaled: Retain }
  selector:
    matchLabels:
      app.kubernetes.io/name: perch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: perch
    spec:
      serviceAccountName: perch
      # Otherwise the Service's name gives the pod variables such as PERCH_PORT.
      enableServiceLinks: false
      # preStop's timeout, the minute that it waits after cancelling, and time for the daemon to stop.
      terminationGracePeriodSeconds: 3600
      securityContext:
        runAsNonRoot: true
        runAsUser: 7410
        runAsGroup: 7410
        fsGroup: 7410
        # Otherwise each start would open every stored file to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: perch
      initContainers:
        # A volume's root belongs to root, and perch serves only a home that is its own.
        - name: make-home
          image: perch
          command: [install, -d, -m, "700", /volume/home]
          volumeMounts:
            - { name: data, mountPath: /volume }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      containers:
        - name: perch
          image: perch
          # The container's end also ends every session, so the daemon restarts inside it. tini reaps
          # the keepers, which are not the daemon's children, and -g passes SIGTERM to the daemon too.
          command: [tini, -g, --, sh, -c]
          args: ["trap 'exit 0' TERM; while :; do perch serve; sleep 1; done"]
          workingDir: /var/lib/perch
          # Provider keys, and the archive's.
          envFrom:
            - secretRef: { name: perch-environment, optional: true }
          ports:
            - { name: api, containerPort: 7410 }
            - { name: http, containerPort: 7411 }
            - { name: peers, containerPort: 7412 }
          volumeMounts:
            - { name: data, mountPath: /var/lib/perch, subPath: home }
            - { name: config, mountPath: /etc/perch, readOnly: true }
            - { name: tmp, mountPath: /tmp }
          # For queue.max_running agents and their builds. There is no memory limit, since the kernel
          # would end the whole container at it; limits.memory in config.toml ends one session.
          resources:
            requests: { cpu: "2", memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # A new node waits for etcd, and any node first reads its unfinished sessions.
          startupProbe:
            httpGet: { path: /, port: http }
            periodSeconds: 2
            failureThreshold: 300
          # Its store takes new work.
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          # A restart ends every session, so this asks only for a page that needs neither etcd nor
          # the disk, and gives up after five minutes.
          livenessProbe:
            httpGet: { path: /, port: http }
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          lifecycle:
            preStop:
              exec:
                command: [perch, drain, --until-restart, --timeout, 55m, --cancel-at-timeout]
      volumes:
        - name: tmp
          emptyDir: {}
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: perch-config }
              - secret:
                  name: perch-node
                  items:
                    - { key: ca.crt, path: node/ca.crt }
                    - { key: tls.crt, path: node/tls.crt }
                    - { key: tls.key, path: node/tls.key }
              - secret:
                  name: perch-api
                  items:
                    - { key: tls.crt, path: api/tls.crt }
                    - { key: tls.key, path: api/tls.key }
              - secret:
                  name: perch-etcd
                  items:
                    - { key: ca.crt, path: etcd/ca.crt }
                    - { key: tls.crt, path: etcd/tls.crt }
                    - { key: tls.key, path: etcd/tls.key }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
