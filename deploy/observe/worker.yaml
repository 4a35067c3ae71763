apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vcweb-observer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcweb-observer}
subjects: [{kind: ServiceAccount, name: worker, namespace: vcweb}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: observer-lease, namespace: vcweb}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [vcweb-observer], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: observer-lease, namespace: vcweb}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: observer-lease}
subjects: [{kind: ServiceAccount, name: worker, namespace: vcweb}]
