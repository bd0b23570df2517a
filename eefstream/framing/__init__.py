"""Frame geometry, and the buffers that models and detectors share."""
