"""The optional admission webhook's server. It needs no database, and does not load Django."""
