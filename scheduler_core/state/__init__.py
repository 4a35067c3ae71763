"""The cluster as the scheduler sees it, kept current event by event."""
