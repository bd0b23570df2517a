"""Batch and fleet runs on dask.distributed. Each task runs the same pipeline as `track`."""
