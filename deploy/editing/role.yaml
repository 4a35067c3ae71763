# Lets people edit queues through vcweb.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: vcweb-editing}
rules:
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [create, patch, delete]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vcweb-editing}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcweb-editing}
subjects: [{kind: ServiceAccount, name: web, namespace: vcweb}]
