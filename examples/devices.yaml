# Notebooks that share the cards of one node, and a gang that claims the GPUs of another.
#   vcweb simulate -f examples/devices.yaml --scheduler-conf examples/fair-share.conf
apiVersion: v1
kind: Node
metadata:
  name: shared
  annotations:
    volcano.sh/node-vgpu-register: "GPU-a,10,24576,NVIDIA-NVIDIA A10,true,hami-core:GPU-b,10,24576,NVIDIA-NVIDIA A10,true,hami-core:"
status:
  allocatable: {cpu: 32, memory: 128Gi, volcano.sh/vgpu-number: 20, volcano.sh/vgpu-memory: 49152, volcano.sh/vgpu-cores: 200}
---
apiVersion: v1
kind: Node
metadata: {name: whole}
status:
  allocatable: {cpu: 64, memory: 512Gi}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: whole-gpus}
spec:
  driver: gpu.nvidia.com
  nodeName: whole
  pool: {name: whole, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, attributes: {type: {string: gpu}}, capacity: {memory: {value: 80Gi}}}
  - {name: gpu-1, attributes: {type: {string: gpu}}, capacity: {memory: {value: 80Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors:
  - cel: {expression: "device.driver == 'gpu.nvidia.com'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: large-gpu}
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.nvidia.com
          selectors:
          - cel: {expression: "device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('40Gi'))"}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train}
spec:
  tasks:
  - name: worker
    replicas: 2
    template:
      spec:
        restartPolicy: Never
        resourceClaims: [{name: gpu, resourceClaimTemplateName: large-gpu}]
        containers:
        - name: main
          image: example.com/train
          resources: {requests: {cpu: 8}, claims: [{name: gpu}]}
---
# Two of these fit. The third needs 16,000 MiB on one card, and each has 8,576 left.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: notebooks}
spec:
  minAvailable: 1
  tasks:
  - name: notebook
    replicas: 3
    template:
      spec:
        restartPolicy: Never
        containers:
        - name: main
          image: example.com/notebook
          resources:
            limits: {cpu: 2, volcano.sh/vgpu-number: 1, volcano.sh/vgpu-memory: 16000}
