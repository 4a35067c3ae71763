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
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csidrivers, csinodes, csistoragecapacities], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: [batch, batch.volcano.sh], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [cronjobs], verbs: [list, watch]}
  - {apiGroups: [flow.volcano.sh], resources: [jobflows, jobtemplates], verbs: [list, watch]}
  # The network's domains. The ConfigMap says which node labels give some.
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [volcano-controller-configmap], verbs: [list, watch]}
  # Dynamic Resource Allocation.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  # Volcano's other kinds are only counted, to say what a move would leave behind.
  - apiGroups: [config.volcano.sh, nodeinfo.volcano.sh, shard.volcano.sh, training.volcano.sh]
    resources: ["*"]
    verbs: [list]
