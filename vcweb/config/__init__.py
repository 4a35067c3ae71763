"""How a process is set up. Nothing here needs Django's apps to be loaded."""
