# The cluster of docs/tutorial.md: two nodes of 8 GPUs, and a team that already uses half of them.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
---
apiVersion: v1
kind: Node
metadata: {name: gpu-2}
status:
  allocatable: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata: {name: vision}
spec: {weight: 1}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: segment}
spec:
  queue: vision
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: pytorch/pytorch
              resources: {limits: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 8}}
