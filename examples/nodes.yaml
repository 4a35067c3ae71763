# Nodes to try the Jobs here on: vcweb simulate -f examples/nodes.yaml -f examples/mpi.yaml
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: node-1}
    status: &node {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}}
  - metadata: {name: node-2}
    status: *node
