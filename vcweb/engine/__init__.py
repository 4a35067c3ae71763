"""Leadership, sessions as Celery tasks, and carrying their decisions out."""
