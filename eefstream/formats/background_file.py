"""Reads the files that `eefstream learn` writes."""

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from eefstream.detectors.glrt.background import Background

BackgroundFile: TypeAlias = "Background | dict[str, Background]"
"""One background for all streams, or one for each stream by name."""

_MAX_BACKGROUND_BYTES = 2**29


def read_background_file(path: str) -> BackgroundFile:
    """Return the content of the background file at `path`."""
    from eefstream.detectors.glrt.background import parse_background_file

    with Path(path).open("rb") as file:
        return parse_background_file(file.read(_MAX_BACKGROUND_BYTES), path)
