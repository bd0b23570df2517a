"""The state directory: one SQLite database of checkpoints, events and trends."""
