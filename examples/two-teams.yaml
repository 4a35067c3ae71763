# Two teams share 16 GPUs. Try: vcweb simulate -f examples/two-teams.yaml
apiVersion: v1
kind: NodeList
items:
  - metadata: {name: gpu-1}
    status: &node {allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8, pods: 110}}
  - metadata: {name: gpu-2}
    status: *node
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: QueueList
items:
  - metadata: {name: research}
    spec: {weight: 3}
  - metadata: {name: product}
    spec: {weight: 1, capability: {nvidia.com/gpu: 4}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroupList
items:
  - metadata: {name: pretrain}
    spec: {queue: research, minMember: 3, minResources: {nvidia.com/gpu: 12}}
  - metadata: {name: finetune}
    spec: {queue: product, minMember: 1, minResources: {nvidia.com/gpu: 4}}
  - metadata: {name: rerank}
    spec: {queue: product, minMember: 1, minResources: {nvidia.com/gpu: 4}}
---
apiVersion: v1
kind: PodList
items:
  - metadata: {name: pretrain-0, annotations: &pretrain {scheduling.k8s.io/group-name: pretrain}}
    spec: &four-gpus
      schedulerName: volcano
      restartPolicy: Never
      containers:
        - {name: main, image: busybox, resources: {limits: {cpu: 16, nvidia.com/gpu: 4}}}
  - metadata: {name: pretrain-1, annotations: *pretrain}
    spec: *four-gpus
  - metadata: {name: pretrain-2, annotations: *pretrain}
    spec: *four-gpus
  - metadata: {name: finetune-0, annotations: {scheduling.k8s.io/group-name: finetune}}
    spec: *four-gpus
  - metadata: {name: rerank-0, annotations: {scheduling.k8s.io/group-name: rerank}}
    spec: *four-gpus
