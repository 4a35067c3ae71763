# Compatible on the wire with Volcano's Queue. Skip it on a cluster that has Volcano's own.
# Fields that vcweb does not read are kept as they are written.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names: {kind: Queue, listKind: QueueList, singular: queue, plural: queues, shortNames: [q, queue-v1beta1]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Weight, type: integer, jsonPath: .spec.weight}
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Pending, type: integer, jsonPath: .status.pending}
      schema:
        openAPIV3Schema:
          description: A team's share of the cluster.
          type: object
          properties:
            spec:
              type: object
              properties:
                weight:
                  description: Busy queues divide the cluster in proportion to their weights.
                  type: integer
                  minimum: 1
                  maximum: 65535
                  default: 1
                priority:
                  description: A higher priority is served first.
                  type: integer
                  format: int32
                  minimum: 0
                parent:
                  description: The queue above this one. Empty means root.
                  type: string
                  maxLength: 253
                reclaimable:
                  description: Whether other queues may evict its pods. Absent means true.
                  type: boolean
                capability:
                  description: The most that it may hold. A missing resource is unlimited.
                  type: object
                  additionalProperties: &quantity
                    x-kubernetes-int-or-string: true
                    pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'
                guarantee:
                  type: object
                  properties:
                    resource:
                      description: Kept free for it, even while it is idle.
                      type: object
                      additionalProperties: *quantity
                deserved:
                  description: Its share under Volcano's capacity plugin.
                  type: object
                  additionalProperties: *quantity
                dequeueStrategy: {type: string, enum: [traverse, fifo], default: traverse}
                type: {type: string}
                affinity: &opaque {type: object, x-kubernetes-preserve-unknown-fields: true}
                extendClusters: {type: array, items: *opaque}
            status:
              type: object
              properties:
                state: {type: string, enum: [Open, Closing, Closed, Unknown]}
                allocated:
                  description: What the pods of this queue, and of those below it, hold.
                  type: object
                  additionalProperties: *quantity
                pending: &groups
                  description: How many of its PodGroups are in this phase.
                  type: integer
                  format: int32
                  minimum: 0
                inqueue: *groups
                running: *groups
                unknown: *groups
                completed: *groups
                reservation: *opaque
