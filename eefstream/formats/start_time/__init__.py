"""The start time of a recording that has no clock of its own."""
