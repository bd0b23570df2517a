"""Loads and validates settings, and builds and runs the pipeline that they describe."""
