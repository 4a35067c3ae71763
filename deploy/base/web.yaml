apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: vcweb}
---
# Previews read the queues. Everything else that pages show comes from the database.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: vcweb-web}
rules:
  - {apiGroups: [scheduling.volcano.sh], resources: [queues, podgroups], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vcweb-web}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcweb-web}
subjects: [{kind: ServiceAccount, name: web, namespace: vcweb}]
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: vcweb}
spec:
  selector: {app.kubernetes.io/name: vcweb, app.kubernetes.io/component: web}
  ipFamilyPolicy: PreferDualStack
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: vcweb}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: vcweb, app.kubernetes.io/component: web}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vcweb, app.kubernetes.io/component: web}
    spec:
      serviceAccountName: web
      priorityClassName: vcweb
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: tmp, emptyDir: {sizeLimit: 256Mi}}]
      containers:
        - name: web
          image: vcweb
          args: [web]
          # Not in an init container, which would keep the pod down while the database is.
          env: [{name: VCWEB_MIGRATE_ON_START, value: "true"}]
          envFrom: [{secretRef: {name: vcweb}}]
          ports: [{name: http, containerPort: 8000}]
          volumeMounts: [{name: tmp, mountPath: /tmp}]
          resources: {requests: {cpu: 250m, memory: 512Mi}}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          # It answers once it has migrated, which may take up to an hour.
          startupProbe:
            httpGet: {path: /healthz, port: http, httpHeaders: [{name: Host, value: localhost}]}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 720
          # Not /readyz: in an outage the pages must stay reachable, to say what is wrong.
          readinessProbe:
            httpGet: {path: /healthz, port: http, httpHeaders: [{name: Host, value: localhost}]}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http, httpHeaders: [{name: Host, value: localhost}]}
            timeoutSeconds: 5
            failureThreshold: 12
