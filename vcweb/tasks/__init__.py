"""Celery tasks that use the database."""
