# The highest that is not the system's, so that no job displaces its scheduler.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: {{ .Release.Name }}}
value: 1000000000
---
# Apart from the binds, so that a burst of those cannot cost the leader its Lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: {{ .Release.Name }}-lease}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 150
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: {{ .Release.Namespace }}, name: worker}}]
      resourceRules:
        - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch], namespaces: ["*"]}
---
# The level that kube-scheduler has.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: {{ .Release.Name }}}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 850
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: {{ .Release.Namespace }}, name: worker}}]
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
