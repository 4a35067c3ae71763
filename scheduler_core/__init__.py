"""Scheduling policy as pure code: values and the time come in, writes and a report go out."""
