# All that observing needs. With it, vcweb can change nothing in the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vcweb-observer
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, resourcequotas, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [configmaps], resourceNames: [volcano-scheduler-configmap], verbs: [get]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: [batch, batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
