{{- $schedules := eq .Values.mode "schedule" }}
{{- $env := ternary (dict) (dict "VCWEB_LEASE_NAMESPACE" .Release.Namespace) $schedules }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: worker, namespace: {{ .Release.Namespace }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: worker, namespace: {{ .Release.Namespace }}}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ include "vcweb.labels" "worker" }}
---
# It runs no migration, because scheduling must start even while the database is down.
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: {{ .Release.Namespace }}}
spec:
  replicas: {{ .Values.worker.replicas }}
  selector:
    matchLabels: {{ include "vcweb.labels" "worker" }}
  template:
    metadata:
      labels: {{ include "vcweb.labels" "worker" }}
      {{- include "vcweb.secretChecksum" . | indent 6 }}
    spec:
      serviceAccountName: worker
      {{- include "vcweb.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "vcweb.labels" "worker" }}
      volumes: [{name: tmp, emptyDir: {sizeLimit: 256Mi}}]
      containers:
        - name: worker
          {{- include "vcweb.container" (dict "root" . "env" $env) | nindent 10 }}
          args:
            - worker
            - --health-port=8001
            {{- if $schedules }}
            - --schedule
            - --scheduler-configmap={{ .Release.Namespace }}/scheduler
            {{- end }}
          envFrom: [{secretRef: {name: {{ .Values.secretName }}}}]
          ports: [{name: health, containerPort: 8001}]
          volumeMounts: [{name: tmp, mountPath: /tmp}]
          resources: {{ toJson .Values.worker.resources }}
          readinessProbe: {httpGet: {path: /readyz, port: health}, timeoutSeconds: 8}
          livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 8, failureThreshold: 6}
{{- if $schedules }}
---
# An edit takes effect within seconds.
apiVersion: v1
kind: ConfigMap
metadata: {name: scheduler, namespace: {{ .Release.Namespace }}}
data:
  volcano-scheduler.conf: |
    {{- .Values.schedulerConfiguration | default (.Files.Get "files/fair-share.conf") | trim | nindent 4 }}
{{- end }}
