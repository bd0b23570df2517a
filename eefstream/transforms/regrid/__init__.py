"""Converts time-stamped rows to streams of uniformly spaced samples."""
