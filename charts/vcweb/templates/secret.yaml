{{- if or .Values.database.url .Values.redis.url }}
{{- $kept := dig "data" "VCWEB_SECRET_KEY" "" (lookup "v1" "Secret" .Release.Namespace .Values.secretName) }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Values.secretName }}, namespace: {{ .Release.Namespace }}}
data:
  VCWEB_DATABASE_URL: {{ required "give database.url as well as redis.url" .Values.database.url | b64enc }}
  VCWEB_REDIS_URL: {{ required "give redis.url as well as database.url" .Values.redis.url | b64enc }}
  VCWEB_SECRET_KEY: {{ .Values.secretKey | b64enc | default $kept | default (randAlphaNum 64 | b64enc) }}
  {{- with .Values.adminPassword }}
  VCWEB_ADMIN_PASSWORD: {{ b64enc . }}
  {{- end }}
{{- end }}
