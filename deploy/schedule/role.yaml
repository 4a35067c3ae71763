# All that `vcweb serve --schedule` and `vcweb worker --schedule` need, but for deploy/node-lock.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: vcweb-scheduler
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction, events], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups, queues], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues/status], verbs: [patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [vcweb-scheduler], verbs: [get, patch]}
  # What bears on placing and evicting. Claims and volumes are patched to start their binding.
  - {apiGroups: [""], resources: [namespaces, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [list, watch, patch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csidrivers, csinodes, csistoragecapacities], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # The network's domains. The ConfigMap says which node labels give some.
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list, watch]}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [volcano-controller-configmap], verbs: [list, watch]}
  # Dynamic Resource Allocation. A claim is patched to protect, allocate and reserve it.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status], verbs: [patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding], verbs: [update, patch]}
  # Jobs, and what their plugins and volumes need. A Job is patched only to name its claims.
  # Secrets are made and never read.
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs/status], verbs: [patch]}
  - {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, create, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, create, delete]}
  # CronJobs and JobFlows.
  - {apiGroups: [batch.volcano.sh], resources: [cronjobs], verbs: [list, watch]}
  - {apiGroups: [batch.volcano.sh], resources: [cronjobs/status], verbs: [patch]}
  - {apiGroups: [flow.volcano.sh], resources: [jobflows, jobtemplates], verbs: [list, watch]}
  - {apiGroups: [flow.volcano.sh], resources: [jobflows/status, jobtemplates/status], verbs: [patch]}
  # The owners of plain pods, for the size of their gang.
  - {apiGroups: [apps], resources: [replicasets, statefulsets, daemonsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  # Where a cluster enforces it, this lets what vcweb makes block its owner's deletion.
  - {apiGroups: [batch.volcano.sh], resources: [jobs/finalizers, cronjobs/finalizers], verbs: [update]}
  - {apiGroups: [flow.volcano.sh], resources: [jobflows/finalizers], verbs: [update]}
  - {apiGroups: [apps], resources: [replicasets/finalizers, statefulsets/finalizers, daemonsets/finalizers], verbs: [update]}
  - {apiGroups: [batch], resources: [jobs/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
