"""Recognises the files that the built-in targets write, by their first bytes."""

import re
from pathlib import Path

_PREFIX_BYTES = 4096
_SIGNATURES = (
    rb'\{"type":"',  # JSON lines
    rb"type[,\t]stream[,\t]channel[,\t]time[,\t]",  # CSV and TSV
    rb"Selection\tView\tChannel\t",  # Raven
    rb"[\d.]+\t[\d.]+\t.*\n\\\t",  # Audacity
    rb"<!doctype html>",
)


def is_result_file(path: Path) -> bool:
    """Return whether the file at `path` is empty or was written by a target."""
    with path.open("rb") as file:
        prefix = file.read(_PREFIX_BYTES)
    return not prefix or any(re.match(signature, prefix) for signature in _SIGNATURES)
