# Compatible on the wire with Volcano's Command. Skip it on a cluster that has Volcano's own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: commands.bus.volcano.sh
spec:
  group: bus.volcano.sh
  scope: Namespaced
  names: {kind: Command, listKind: CommandList, singular: command, plural: commands}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: Something to do, once, to a Job or a Queue. It is deleted when done.
          type: object
          properties:
            action: {type: string}
            reason: {type: string}
            message: {type: string}
            target:
              type: object
              required: [kind, name]
              properties:
                apiVersion: {type: string}
                kind: {type: string}
                name: {type: string}
                uid: {type: string}
                controller: {type: boolean}
                blockOwnerDeletion: {type: boolean}
