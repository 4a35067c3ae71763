"""A cluster in memory on a virtual clock, for the demo, `simulate` and tests."""
