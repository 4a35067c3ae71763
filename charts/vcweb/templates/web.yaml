{{- $env := dict "VCWEB_MIGRATE_ON_START" "true" }}
{{- with .Values.ingress }}{{ if .enabled }}
{{- $_ := set $env "VCWEB_PUBLIC_URL" (printf "%s://%s" (ternary "http" "https" (empty .tlsSecretName)) .host) }}
{{- $_ := set $env "VCWEB_PROXY_COUNT" "1" }}
{{- end }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: {{ .Release.Namespace }}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: {{ .Release.Namespace }}}
spec:
  selector: {{ include "vcweb.labels" "web" }}
  ipFamilyPolicy: PreferDualStack
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: {{ .Release.Namespace }}}
spec:
  replicas: {{ .Values.web.replicas }}
  selector:
    matchLabels: {{ include "vcweb.labels" "web" }}
  template:
    metadata:
      labels: {{ include "vcweb.labels" "web" }}
      {{- include "vcweb.secretChecksum" . | indent 6 }}
    spec:
      serviceAccountName: web
      {{- include "vcweb.pod" . | nindent 6 }}
      volumes: [{name: tmp, emptyDir: {sizeLimit: 256Mi}}]
      containers:
        - name: web
          {{- include "vcweb.container" (dict "root" . "env" $env) | nindent 10 }}
          args: [web]
          envFrom: [{secretRef: {name: {{ .Values.secretName }}}}]
          ports: [{name: http, containerPort: 8000}]
          volumeMounts: [{name: tmp, mountPath: /tmp}]
          resources: {{ toJson .Values.web.resources }}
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
