"""The terminal dashboard: `capture` builds a snapshot, and `screen` draws it."""
