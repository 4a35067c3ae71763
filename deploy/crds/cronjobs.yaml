# Compatible on the wire with Volcano's CronJob. Skip it on a cluster that has Volcano's own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cronjobs.batch.volcano.sh
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names: {kind: CronJob, listKind: CronJobList, singular: cronjob, plural: cronjobs, shortNames: [cronvcjob, cronvj]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Schedule, type: string, jsonPath: .spec.schedule}
        - {name: Suspend, type: boolean, jsonPath: .spec.suspend}
        - {name: Last run, type: date, jsonPath: .status.lastScheduleTime}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Makes a Job at set times.
          type: object
          properties:
            spec:
              type: object
              required: [schedule, jobTemplate]
              properties:
                schedule: {type: string}
                timeZone: {type: string}
                startingDeadlineSeconds: {type: integer, format: int64, minimum: 0}
                concurrencyPolicy: {type: string, enum: [Allow, Forbid, Replace], default: Allow}
                suspend: {type: boolean, default: false}
                successfulJobsHistoryLimit: {type: integer, format: int32, minimum: 0, default: 3}
                failedJobsHistoryLimit: {type: integer, format: int32, minimum: 0, default: 1}
                jobTemplate: &opaque {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                active: {type: array, items: *opaque}
                lastScheduleTime: &time {type: string, format: date-time}
                lastSuccessfulTime: *time
