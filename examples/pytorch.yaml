# Four ranks that start together, and all start again if one fails or is evicted.
# To try it: vcweb simulate -f examples/nodes.yaml -f examples/pytorch.yaml
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: ddp
spec:
  maxRetry: 5
  ttlSecondsAfterFinished: 3600
  plugins:
    pytorch: []
  policies: [{events: [PodFailed, PodEvicted], action: RestartJob}]
  tasks:
    - name: master
      replicas: 1
      template: &rank
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: pytorch/pytorch
              command: [python, -c, "import torch.distributed as d; d.init_process_group('gloo'); d.barrier()"]
              resources: {limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 1}}
    - name: worker
      replicas: 3
      template: *rank
