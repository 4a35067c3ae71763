# Compatible on the wire with Volcano's PodGroup. Skip it on a cluster that has Volcano's own.
# There is no status subresource: operators that use PodGroups write the whole object.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names: {kind: PodGroup, listKind: PodGroupList, singular: podgroup, plural: podgroups, shortNames: [pg, podgroup-v1beta1]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.phase}
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - {name: Minimum, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Pods that start together. A pod joins through the annotation scheduling.k8s.io/group-name.
          type: object
          properties:
            spec:
              type: object
              properties:
                queue: {type: string, maxLength: 253, default: default}
                minMember:
                  description: None of its pods starts until this many can.
                  type: integer
                  format: int32
                  minimum: 0
                minTaskMember:
                  description: The same for each role, as named by a pod's volcano.sh/task-spec.
                  type: object
                  additionalProperties: &count {type: integer, format: int32, minimum: 0}
                minResources:
                  description: What it reserves from being admitted until its pods hold it.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'
                priorityClassName: {type: string, maxLength: 253}
                networkTopology: &opaque {type: object, x-kubernetes-preserve-unknown-fields: true}
                subGroupPolicy: {type: array, items: *opaque}
            status:
              type: object
              properties:
                phase: {type: string, enum: [Pending, Inqueue, Running, Unknown, Completed]}
                running: *count
                succeeded: *count
                failed: *count
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      transitionID: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
