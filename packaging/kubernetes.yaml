# Profiles every node of a cluster, all day. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: tracectl
  labels:
    # The lower levels allow neither hostPID nor SYS_ADMIN.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tracectl
  namespace: tracectl
data:
  tracectld.conf: |
    [daemon]
    metrics-listen = 0.0.0.0:9464

    [capture host]
    all = yes
    rotate = 1m

    [retention]
    max-age = 7d
    max-size = 1G

    [symbols]
    max-memory = 256M

    #[push]
    #url = http://pyroscope.monitoring:4040
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tracectl
  namespace: tracectl
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tracectl
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tracectl
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
      containers:
        - name: tracectld
          image: localhost/tracectl:0.1.0
          env:
            - name: TRACECTL_HOST_ROOT
              value: /proc/1/root
            - name: TRACECTL_HOST_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9464
          resources:
            requests:
              cpu: 50m
              memory: 128Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
            # The runtime's profile forbids looking into any process that does not share it.
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN        # BPF programs, perf events, and the host's cgroup namespace
                - SYS_PTRACE       # other processes' mappings and roots
                - DAC_READ_SEARCH  # their binaries, and a cgroup's path by its id
                - IPC_LOCK         # perf's buffers
                - SYS_NICE         # emptying the rings in time on a busy node
                - LEASE            # getting probes out of a file before it is written to
          volumeMounts:
            - name: configuration
              mountPath: /etc/tracectl
              readOnly: true
            - name: cgroups
              mountPath: /sys/fs/cgroup
              readOnly: true
            - name: traces
              mountPath: /var/lib/tracectl
            - name: socket
              mountPath: /run/tracectl
      volumes:
        - name: configuration
          configMap:
            name: tracectl
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        - name: traces
          hostPath:
            path: /var/lib/tracectl
            type: DirectoryOrCreate
        - name: socket
          emptyDir: {}
