"""Change detectors, and the stages from their scores to event records."""
