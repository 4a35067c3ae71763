apiVersion: v1
kind: Namespace
metadata:
  name: vcweb
  labels: {pod-security.kubernetes.io/enforce: restricted}
