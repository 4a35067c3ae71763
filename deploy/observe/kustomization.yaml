# Watches beside Volcano, and can change nothing but its own Lease. To edit queues, add ../editing.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, role.yaml, worker.yaml]
patches:
  - target: {kind: Deployment, name: worker}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env
        value: [{name: VCWEB_LEASE_NAMESPACE, value: vcweb}]
