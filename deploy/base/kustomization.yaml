# What both variants share. Apply ../observe or ../schedule, not this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, priority.yaml, web.yaml, worker.yaml]
images:
  - {name: vcweb, newName: vcweb, newTag: latest} # where you pushed it
