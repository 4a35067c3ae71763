"""Plugins that only tests use. Each is one file, and the core knows nothing of it."""
