"""Whether a pod's slices and claims fit a node, and which cards and devices it gets there."""
