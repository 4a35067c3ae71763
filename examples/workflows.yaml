# A report every night, and a flow whose training starts once its data is extracted.
apiVersion: batch.volcano.sh/v1alpha1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "30 2 * * mon-fri"
  timeZone: Europe/Paris
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      tasks:
        - name: report
          replicas: 1
          template:
            spec:
              restartPolicy: Never
              containers:
                - {name: main, image: busybox, command: [date], resources: {limits: {cpu: 1}}}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata: {name: extract}
spec:
  tasks:
    - name: reader
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: busybox, command: [sleep, "10"], resources: {limits: {cpu: 1}}}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata: {name: train}
spec:
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: busybox, command: [sleep, "10"], resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobFlow
metadata: {name: corpus}
spec:
  flows:
    - name: extract
    - name: train
      dependsOn: {targets: [extract]}
