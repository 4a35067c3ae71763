"""Quantities, and small typed records read from Kubernetes JSON."""
