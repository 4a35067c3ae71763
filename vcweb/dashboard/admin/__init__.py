"""The parts of the Django admin that need the mirror. Importing them registers them."""

from vcweb.dashboard.admin import queues, roles

__all__ = ["queues", "roles"]
