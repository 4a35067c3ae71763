# Lets the scheduler take the vGPU lock, an annotation on a node. Only deviceshare.NodeLockEnable needs it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: vcweb-node-lock}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vcweb-node-lock}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcweb-node-lock}
subjects: [{kind: ServiceAccount, name: worker, namespace: vcweb}]
