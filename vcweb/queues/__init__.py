"""The one write path for queues, and the form and admin that lead to it."""
