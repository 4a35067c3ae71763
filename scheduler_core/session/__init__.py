"""One pass of scheduling: the tests that groups pass, their order, and committing plans."""
