"""The transform behind `--envelope`."""
