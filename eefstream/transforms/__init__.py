"""Processing stages between a source and its trackers."""
