"""The Job controller. It acts on what it sees and never on events, so a restart loses nothing."""
