{{- $schedules := eq .Values.mode "schedule" }}
{{- if and .Values.jobActions (not $schedules) }}
{{- fail "jobActions needs the mode schedule: Volcano would ignore a hold" }}
{{- end }}
{{- if and .Values.nodeLock (not $schedules) }}
{{- fail "nodeLock needs the mode schedule: an observer changes nothing" }}
{{- end }}
{{- /* Previews read the queues. Everything else that pages show comes from the database. */}}
{{- $rules := fromYamlArray "[{apiGroups: [scheduling.volcano.sh], resources: [queues, podgroups], verbs: [list]}]" }}
{{- include "vcweb.role" (dict "root" . "name" "web" "account" "web" "rules" $rules) }}
{{- include "vcweb.roleFromFile" (dict "root" . "name" (ternary "scheduler" "observer" $schedules) "account" "worker") }}
{{- if kindIs "bool" .Values.editing | ternary .Values.editing $schedules }}
{{- include "vcweb.roleFromFile" (dict "root" . "name" "editing" "account" "web") }}
{{- end }}
{{- if .Values.jobActions }}
{{- include "vcweb.roleFromFile" (dict "root" . "name" "job-actions" "account" "web") }}
{{- end }}
{{- if .Values.nodeLock }}
{{- include "vcweb.roleFromFile" (dict "root" . "name" "node-lock" "account" "worker") }}
{{- end }}
{{- if not $schedules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: observer-lease, namespace: {{ .Release.Namespace }}}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [vcweb-observer], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: observer-lease, namespace: {{ .Release.Namespace }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: observer-lease}
subjects: [{kind: ServiceAccount, name: worker, namespace: {{ .Release.Namespace }}}]
{{- end }}
