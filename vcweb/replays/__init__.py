"""Replays of the cluster's own history, each in a process of its own."""
