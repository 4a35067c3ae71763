# Two racks of two nodes, each with one node busy, and a gang that needs a whole rack:
#   vcweb simulate -f examples/racks.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-controller-configmap, namespace: volcano-system}
data:
  volcano-controller.conf: |
    networkTopologyDiscovery:
    - source: label
      enabled: true
      config:
        networkTopologyTypes:
          main: [{nodeLabel: block}, {nodeLabel: rack}, {nodeLabel: kubernetes.io/hostname}]
---
apiVersion: v1
kind: NodeList
items:
  - {metadata: {name: n1, labels: {block: b1, rack: r1}}, status: &eight {allocatable: {nvidia.com/gpu: 8}}}
  - {metadata: {name: n2, labels: {block: b1, rack: r1}}, status: *eight}
  - {metadata: {name: n3, labels: {block: b1, rack: r2}}, status: *eight}
  - {metadata: {name: n4, labels: {block: b1, rack: r2}}, status: *eight}
---
apiVersion: v1
kind: PodList
items:
  - metadata: {name: serve-1}
    spec: {nodeName: n1, containers: &serve [{name: main, image: server, resources: {limits: {nvidia.com/gpu: 1}}}]}
  - metadata: {name: serve-2}
    spec: {nodeName: n3, containers: *serve}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train}
spec:
  networkTopology: {mode: hard, highestTierName: rack}
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: pytorch/pytorch, resources: {limits: {nvidia.com/gpu: 8}}}]
