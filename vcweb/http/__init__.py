"""What every request passes through, and the probes."""
