{{- with .Values.ingress }}{{ if .enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  namespace: {{ $.Release.Namespace }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls: [{hosts: [{{ quote .host }}], secretName: {{ .tlsSecretName }}}]
  {{- end }}
  rules:
    - host: {{ required "give ingress.host" .host | quote }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
{{- end }}{{ end }}
