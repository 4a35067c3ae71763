# Compatible on the wire with Volcano's JobTemplate. Skip it on a cluster that has Volcano's own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobtemplates.flow.volcano.sh
spec:
  group: flow.volcano.sh
  scope: Namespaced
  names: {kind: JobTemplate, listKind: JobTemplateList, singular: jobtemplate, plural: jobtemplates, shortNames: [jt]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A Job's spec, for the steps of JobFlows.
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                jobDependsOnList: {type: array, items: {type: string}}
