# Lets people hold, release, reprioritise and cancel jobs through vcweb.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: vcweb-job-actions}
rules:
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, patch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [get, patch]}
  - {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [create]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vcweb-job-actions}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcweb-job-actions}
subjects: [{kind: ServiceAccount, name: web, namespace: vcweb}]
