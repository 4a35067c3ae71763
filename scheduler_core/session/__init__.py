"""One round of scheduling: the limits in force, trial placements, and the order of turns."""
