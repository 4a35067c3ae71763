# Compatible on the wire with Volcano's JobFlow. Skip it on a cluster that has Volcano's own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobflows.flow.volcano.sh
spec:
  group: flow.volcano.sh
  scope: Namespaced
  names: {kind: JobFlow, listKind: JobFlowList, singular: jobflow, plural: jobflows, shortNames: [jf]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.state.phase}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Makes a Job from each of some JobTemplates, once the Jobs that it depends on have completed.
          type: object
          properties:
            spec:
              type: object
              properties:
                jobRetainPolicy: {type: string, enum: [retain, delete]}
                flows:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, description: The name of a JobTemplate.}
                      patch: &opaque {type: object, x-kubernetes-preserve-unknown-fields: true}
                      dependsOn:
                        type: object
                        properties:
                          targets: &names {type: array, items: {type: string}}
                          probe: *opaque
            status:
              type: object
              properties:
                state:
                  type: object
                  properties:
                    phase: {type: string, enum: [Pending, Running, Succeed, Failed, Terminating]}
                pendingJobs: *names
                runningJobs: *names
                completedJobs: *names
                failedJobs: *names
                terminatedJobs: *names
                unKnowJobs: *names
                conditions:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      phase: {type: string}
                      createTime: &time {type: string, format: date-time}
                      runningDuration: {type: string}
                      taskStatusCount: *opaque
                jobStatusList:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      state: {type: string}
                      startTimestamp: *time
                      endTimestamp: *time
                      restartCount: {type: integer, format: int32, minimum: 0}
                      runningHistories:
                        type: array
                        items:
                          type: object
                          properties:
                            state: {type: string}
                            startTimestamp: *time
                            endTimestamp: *time
