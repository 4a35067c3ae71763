{{- if .Values.webhook.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: webhook, namespace: {{ .Release.Namespace }}}
{{- include "vcweb.roleFromFile" (dict "root" . "name" "webhook" "account" "webhook") }}
---
apiVersion: v1
kind: Service
metadata: {name: webhook, namespace: {{ .Release.Namespace }}}
spec:
  selector: {{ include "vcweb.labels" "webhook" }}
  ports: [{name: https, port: 443, targetPort: https}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: webhook, namespace: {{ .Release.Namespace }}}
spec:
  replicas: {{ .Values.webhook.replicas }}
  selector:
    matchLabels: {{ include "vcweb.labels" "webhook" }}
  template:
    metadata:
      labels: {{ include "vcweb.labels" "webhook" }}
    spec:
      serviceAccountName: webhook
      {{- include "vcweb.pod" . | nindent 6 }}
      volumes:
        - {name: tls, secret: {secretName: webhook-tls}}
        - {name: tmp, emptyDir: {sizeLimit: 16Mi}}
      containers:
        - name: webhook
          {{- include "vcweb.container" (dict "root" . "env" (dict)) | nindent 10 }}
          args:
            - webhook
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --own-user=system:serviceaccount:{{ .Release.Namespace }}:worker
            - --own-user=system:serviceaccount:{{ .Release.Namespace }}:web
            {{- if .Values.webhook.setOwner }}
            - --set-owner
            {{- end }}
            {{- range .Values.webhook.controllers }}
            - {{ printf "--controller=%s" . | quote }}
            {{- end }}
          ports: [{name: https, containerPort: 8443}]
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}, {name: tmp, mountPath: /tmp}]
          resources: {{ toJson .Values.webhook.resources }}
          readinessProbe: {httpGet: {path: /readyz, port: https, scheme: HTTPS}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /healthz, port: https, scheme: HTTPS}, timeoutSeconds: 5, failureThreshold: 6}
{{- end }}
