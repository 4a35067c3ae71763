"""The service: it connects `scheduler_core` to a cluster, a database and a browser."""
