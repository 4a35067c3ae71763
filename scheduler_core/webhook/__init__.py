"""What the optional admission webhook does with an object: defaults, its owner, and refusals."""
