# A launcher that starts once its workers are up, and ends the Job when it is done.
# The mpi plugin brings svc and ssh with it. Use an image of your own that has sshd and mpirun.
# To try it: vcweb simulate -f examples/nodes.yaml -f examples/mpi.yaml
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: allreduce
spec:
  plugins:
    mpi: ["--master=launcher"]
  tasks:
    - name: launcher
      replicas: 1
      dependsOn: {name: [worker]}
      policies: [{event: TaskCompleted, action: CompleteJob}]
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: main
              image: example.com/mpi-trainer
              command: [sh, -c, 'mpirun --allow-run-as-root --host "$MPI_HOST" ./allreduce']
              resources: {requests: {cpu: 1}}
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: main
              image: example.com/mpi-trainer
              command: [/usr/sbin/sshd, -D]
              resources: {limits: {cpu: 16, memory: 128Gi, nvidia.com/gpu: 4}}
