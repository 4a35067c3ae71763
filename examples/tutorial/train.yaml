# The job of docs/tutorial.md: three pods of 2 GPUs, which start together or not at all.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata: {name: train}
spec:
  queue: research
  minAvailable: 3
  tasks:
    - name: worker
      replicas: 3
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: pytorch/pytorch
              resources: {limits: {cpu: 8, memory: 64Gi, nvidia.com/gpu: 2}}
