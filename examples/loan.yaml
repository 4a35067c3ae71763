# vision has borrowed llm's node, and llm wants it back. Use it with reclaim.conf.
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Node, metadata: {name: gpu-1}, status: &node {allocatable: {cpu: 96, memory: 768Gi, nvidia.com/gpu: 8}}}
- {apiVersion: v1, kind: Node, metadata: {name: gpu-2}, status: *node}
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: Queue
  metadata: {name: research}
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: Queue
  metadata: {name: vision}
  spec: &team {parent: research, deserved: {nvidia.com/gpu: 8}}
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: Queue
  metadata: {name: llm}
  spec: *team
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: PodGroup
  metadata: {name: sweep}
  spec: {queue: vision, minMember: 1}
- apiVersion: v1
  kind: Pod
  metadata: {name: sweep-0, annotations: &sweep {scheduling.k8s.io/group-name: sweep}}
  spec:
    schedulerName: volcano
    nodeName: gpu-1
    containers: &whole-node [{name: main, image: busybox, resources: {limits: {cpu: 64, nvidia.com/gpu: 8}}}]
- apiVersion: v1
  kind: Pod
  metadata: {name: sweep-1, annotations: *sweep}
  spec: {schedulerName: volcano, nodeName: gpu-2, containers: *whole-node}
- apiVersion: batch.volcano.sh/v1alpha1
  kind: Job
  metadata: {name: pretrain}
  spec:
    queue: llm
    tasks: [{name: worker, replicas: 1, template: {spec: {restartPolicy: Never, containers: *whole-node}}}]
