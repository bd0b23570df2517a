"""Decoders from bytes to samples and times."""
