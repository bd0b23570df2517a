"""The model families whose order a tracker selects."""
