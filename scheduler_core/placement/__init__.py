"""Finds nodes for a gang. Nothing outside this package compares a request with a node."""
