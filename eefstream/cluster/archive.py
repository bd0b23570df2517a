"""Expands directories and glob patterns to recordings."""

import glob
import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from eefstream.errors import check_input
from eefstream.formats.registry import is_recording

log = logging.getLogger(__name__)

_MAX_FILES = 1_000_000


def _expand_pattern(pattern: str) -> Iterator[tuple[Path, bool]]:
    """Yield (file, is_direct_match). A file inside a matched directory is no direct match."""
    matches = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)
    check_input(matches, f"nothing matches {pattern}")
    for match in matches:
        if Path(match).is_dir():
            descendants = glob.iglob(f"{glob.escape(match)}/**", recursive=True)
            yield from ((path, False) for path in map(Path, descendants) if path.is_file())
        else:
            yield Path(match), True


def find_recordings(patterns: list[str], is_output: Callable[[Path], bool]) -> list[str]:
    """Return the sorted files that `patterns` match, except hidden files and outputs.

    `is_output` receives each resolved path that is not literally one of `patterns`.
    """
    recordings: dict[Path, str] = {}
    skipped: set[Path] = set()
    for pattern in patterns:
        check_input("://" not in pattern, "batch reads files: for a broker, use track or fleet")
        for path, is_direct_match in _expand_pattern(pattern):
            resolved = path.resolve()
            if str(path) != pattern and is_output(resolved):
                continue
            if is_direct_match or is_recording(path):
                recordings.setdefault(resolved, str(path))
            else:
                skipped.add(resolved)
            check_input(
                len(recordings) <= _MAX_FILES, f"a batch is limited to {_MAX_FILES:,} files"
            )
    check_input(recordings, f"there is no recording in {', '.join(patterns)}")
    if skipped := skipped - recordings.keys():
        log.info("skipped %s and %d more: not recordings", min(skipped).name, len(skipped) - 1)
    return sorted(recordings.values())
