"""Objects and the time in, writes out."""
