# Each task is created once the one before it is up. The Job starts only when all three fit, and
# the room for the later ones is kept meanwhile.
# To try it: vcweb simulate -f examples/nodes.yaml -f examples/pipeline.yaml
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pipeline
spec:
  tasks:
    - name: cache
      replicas: 1
      template: &small
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: busybox, command: [sleep, "60"], resources: {requests: {cpu: 2}}}
    - name: train
      replicas: 2
      dependsOn: {name: [cache]}
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: busybox, command: [sleep, "60"], resources: {limits: {nvidia.com/gpu: 2}}}
    - name: evaluate
      replicas: 1
      dependsOn: {name: [train]}
      template: *small
