"""What plugins are made of: the hooks, their registration, and the configured policy."""
