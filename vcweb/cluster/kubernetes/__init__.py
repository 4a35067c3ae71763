"""A real API server. The only importer of the Kubernetes client."""
