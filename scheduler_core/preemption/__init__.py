"""Chooses victims for `preempt` and `reclaim`, and keeps the room that they free."""
