apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vcweb-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcweb-scheduler}
subjects: [{kind: ServiceAccount, name: worker, namespace: vcweb}]
---
# The default configuration. An edit takes effect within seconds.
apiVersion: v1
kind: ConfigMap
metadata: {name: scheduler, namespace: vcweb}
data:
  volcano-scheduler.conf: |
    actions: "enqueue, allocate, backfill"
    tiers:
    - plugins: [{name: priority}, {name: gang, enablePreemptable: false}, {name: conformance}]
    - plugins: [{name: overcommit}, {name: drf, enablePreemptable: false}, {name: predicates},
                {name: proportion}, {name: nodeorder}, {name: binpack}]
