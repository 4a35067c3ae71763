# Is the scheduler named volcano. The CRDs are left out, so that Volcano's are never replaced.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, ../editing, role.yaml, worker.yaml]
patches:
  - target: {kind: Deployment, name: worker}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --schedule}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --scheduler-configmap=vcweb/scheduler}
