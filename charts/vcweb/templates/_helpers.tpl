{{/* The labels of one component's pods. It takes the component's name. */}}
{{- define "vcweb.labels" -}}
{app.kubernetes.io/name: vcweb, app.kubernetes.io/component: {{ . }}}
{{- end }}

{{/* What every pod's spec has. */}}
{{- define "vcweb.pod" -}}
priorityClassName: {{ .Release.Name }}
enableServiceLinks: false
securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: [{{ range . }}{name: {{ quote . }}}, {{ end }}]
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* What every container has. It takes the chart's root, and the container's own settings. */}}
{{- define "vcweb.container" -}}
{{- $values := .root.Values -}}
image: "{{ $values.image.repository }}:{{ $values.image.tag | default .root.Chart.AppVersion }}"
securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
{{- with mergeOverwrite (deepCopy .env) $values.env }}
env:
  {{- range $name, $value := . }}
  - {name: {{ $name }}, value: {{ $value | toString | quote }}}
  {{- end }}
{{- end }}
{{- end }}

{{/* An annotation that restarts the pods when the addresses or passwords in the values change. */}}
{{- define "vcweb.secretChecksum" -}}
{{- if .Values.database.url }}
annotations:
  vcweb/secret-checksum: {{ list .Values.database .Values.redis .Values.secretKey | toJson | sha256sum }}
{{- end }}
{{- end }}

{{/* A ClusterRole with these rules, bound to one service account. */}}
{{- define "vcweb.role" -}}
{{- $name := printf "%s-%s" .root.Release.Name .name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ .account }}, namespace: {{ .root.Release.Namespace }}}]
{{- end }}

{{/* `vcweb.role`, with the rules of the first document of files/NAME-role.yaml. */}}
{{- define "vcweb.roleFromFile" -}}
{{- $text := .root.Files.Get (printf "files/%s-role.yaml" .name) }}
{{- include "vcweb.role" (set . "rules" (splitList "\n---\n" $text | first | fromYaml).rules) }}
{{- end }}
