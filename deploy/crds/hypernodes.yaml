# Compatible on the wire with Volcano's HyperNode. Skip it on a cluster that has Volcano's own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hypernodes.topology.volcano.sh
spec:
  group: topology.volcano.sh
  scope: Cluster
  names: {kind: HyperNode, listKind: HyperNodeList, singular: hypernode, plural: hypernodes, shortNames: [hn]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Tier, type: integer, jsonPath: .spec.tier}
        - {name: Tier name, type: string, jsonPath: .spec.tierName}
        - {name: Nodes, type: integer, jsonPath: .status.nodeCount}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One domain of the network, such as a rack.
          type: object
          properties:
            spec:
              type: object
              required: [tier]
              properties:
                tier: {type: integer, minimum: 0, description: A lower tier is closer.}
                tierName: {type: string, maxLength: 253}
                members:
                  type: array
                  items:
                    type: object
                    required: [type]
                    properties:
                      type: {type: string, enum: [Node, HyperNode]}
                      selector:
                        description: It takes exactly one of these. A HyperNode counts only by exactMatch.
                        type: object
                        properties:
                          exactMatch: {type: object, properties: {name: {type: string}}}
                          regexMatch: {type: object, properties: {pattern: {type: string}}}
                          labelMatch: &opaque {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                nodeCount: {type: integer, format: int64, minimum: 0}
                conditions: {type: array, items: *opaque}
