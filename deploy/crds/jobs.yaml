# Compatible on the wire with Volcano's Job. Skip it on a cluster that has Volcano's own.
# Templates are kept as they are written; the controller checks them, and says what is wrong.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.batch.volcano.sh
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names: {kind: Job, listKind: JobList, singular: job, plural: jobs, shortNames: [vcjob, vj]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.state.phase}
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - {name: Minimum, type: integer, jsonPath: .status.minAvailable}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.state.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: Tasks whose pods are admitted and started as one gang.
          type: object
          properties:
            spec:
              type: object
              properties:
                queue: {type: string, default: default}
                schedulerName: {type: string}
                priorityClassName: {type: string}
                runningEstimate: {type: string}
                minAvailable: &count {type: integer, format: int32, minimum: 0}
                minSuccess: {type: integer, format: int32, minimum: 1}
                maxRetry: {type: integer, format: int32, minimum: 0, default: 3}
                ttlSecondsAfterFinished: *count
                networkTopology: &topology
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    mode: {type: string, default: hard}
                plugins:
                  description: Each plugin with its flags, as in svc with ["--disable-network-policy"].
                  type: object
                  additionalProperties: {type: array, items: {type: string}}
                policies: &policies
                  description: What to do when something happens to a pod or a task.
                  type: array
                  items:
                    type: object
                    properties:
                      action: {type: string}
                      event: {type: string}
                      events: {type: array, items: {type: string}}
                      exitCode: {type: integer, format: int32}
                      timeout: {type: string}
                volumes:
                  type: array
                  items:
                    type: object
                    properties:
                      mountPath: {type: string}
                      volumeClaimName: {type: string}
                      volumeClaim: &opaque {type: object, x-kubernetes-preserve-unknown-fields: true}
                tasks:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      replicas: *count
                      minAvailable: *count
                      maxRetry: {type: integer, format: int32}
                      topologyPolicy: {type: string}
                      partitionPolicy:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          minPartitions: {type: integer, format: int32, minimum: 0, default: 0}
                          networkTopology: *topology
                      policies: *policies
                      template: *opaque
                      dependsOn:
                        description: Its pods are created once these tasks are up.
                        type: object
                        properties:
                          name: {type: array, items: {type: string}}
                          iteration: {type: string}
            status:
              type: object
              properties:
                state:
                  type: object
                  properties:
                    phase:
                      type: string
                      enum: [Pending, Running, Restarting, Aborting, Aborted, Completing, Completed, Terminating, Terminated, Failed]
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: &time {type: string, format: date-time}
                minAvailable: *count
                pending: *count
                running: *count
                succeeded: *count
                failed: *count
                terminating: *count
                unknown: *count
                version: *count
                retryCount: *count
                runningDuration: {type: string}
                controlledResources: {type: object, additionalProperties: {type: string}}
                taskStatusCount:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      phase: {type: object, additionalProperties: *count}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      status: {type: string}
                      lastTransitionTime: *time
