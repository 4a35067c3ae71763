apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vcweb-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcweb-scheduler}
subjects: [{kind: ServiceAccount, name: worker, namespace: vcweb}]
---
# An edit takes effect within seconds.
apiVersion: v1
kind: ConfigMap
metadata: {name: scheduler, namespace: vcweb}
data:
  volcano-scheduler.conf: |
    # The recommended configuration: fair share for a GPU cluster, with no eviction.
    # docs/replay.md has the evidence for it.
    actions: "enqueue, allocate, backfill"
    configurations:
    - name: allocate
      arguments: {gather-multi-node-after: 1h, gather-after: 48h, gather-against-all-after: 90h}
    tiers:
    - plugins: [{name: priority}, {name: gang}, {name: conformance}]
    - plugins:
      - {name: overcommit}
      - {name: drf}
      - {name: predicates}
      # Each GPU model is shared out by itself. NVIDIA's GPU Feature Discovery sets this label.
      - name: proportion
        arguments: {gpu-model-label: nvidia.com/gpu.product}
      # It is here for pods' own preferences. The next plugin judges how full a node is.
      - name: nodeorder
        arguments: {leastrequested.weight: 0, balancedresource.weight: 0}
      # Small GPU jobs share nodes, so that whole ones stay free for gangs. Other pods spread out.
      - name: resource-strategy-fit
        arguments:
          resourceStrategyFitWeight: 1
          resources:
            nvidia.com/gpu: {type: MostAllocated, weight: 10}
            amd.com/gpu: {type: MostAllocated, weight: 10}
            cpu: {type: LeastAllocated}
            memory: {type: LeastAllocated}
      # These two act only on nodes whose cards Volcano's vGPU device plugin shares out.
      - name: deviceshare
        arguments: {deviceshare.VGPUEnable: true}
      - {name: fragmentation}
