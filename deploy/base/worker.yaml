apiVersion: v1
kind: ServiceAccount
metadata: {name: worker, namespace: vcweb}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: worker, namespace: vcweb}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: vcweb, app.kubernetes.io/component: worker}
---
# It runs no migration, because scheduling must start even while the database is down.
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: vcweb}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: vcweb, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vcweb, app.kubernetes.io/component: worker}
    spec:
      serviceAccountName: worker
      priorityClassName: vcweb
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: vcweb, app.kubernetes.io/component: worker}
      volumes: [{name: tmp, emptyDir: {sizeLimit: 256Mi}}]
      containers:
        - name: worker
          image: vcweb
          args: [worker, --health-port=8001]
          envFrom: [{secretRef: {name: vcweb}}]
          ports: [{name: health, containerPort: 8001}]
          volumeMounts: [{name: tmp, mountPath: /tmp}]
          resources: {requests: {cpu: "1", memory: 1Gi}}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          readinessProbe: {httpGet: {path: /readyz, port: health}, timeoutSeconds: 8}
          livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 8, failureThreshold: 6}
