"""Planning evictions for a whole gang, and keeping the room that they free."""
