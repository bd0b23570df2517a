"""Identifies a file's stream name, start time and recorder, without reading its samples."""

import re
from collections import Counter
from datetime import datetime, tzinfo
from pathlib import Path
from typing import NamedTuple

from eefstream.errors import InputError
from eefstream.formats.start_time.file_name import parse_name_time
from eefstream.formats.start_time.metadata import read_recorder_metadata
from eefstream.formats.timestamps import parse_timezone
from eefstream.setting_groups import InputSettings
from eefstream.text import escape_control_characters

_COUNTER = re.compile(r"\d+(?=\D*$)")


class Recording(NamedTuple):
    """A file, as the user named it. `stream` is the name of a stream that begins with it."""

    path: str
    stream: str
    start_time: float | None = None
    """The Unix time of the first sample, unless the samples have their own clock."""
    time_origin: str = ""
    recorder: str | None = None
    """Equal for files that may be consecutive: a serial number or a path pattern."""
    allows_pause: bool = True
    """False if only a counter in the name suggests the recorder, which is weak evidence."""
    pause_seconds: float = 0.0
    """The time without samples since the previous file of its sequence."""


def assign_stream_names(paths: list[str]) -> dict[str, str]:
    """Map each of `paths` to its stream name: the file name if it is unique, or else the path."""
    name_counts = Counter(Path(path).name for path in paths)
    return {
        path: escape_control_characters(
            Path(path).name if name_counts[Path(path).name] == 1 else path
        )
        for path in paths
    }


def _to_unix_time(time: datetime, default_zone: tzinfo) -> float:
    return time.replace(tzinfo=time.tzinfo or default_zone).timestamp()


def parse_start_time(settings: InputSettings) -> float | None:
    """Return `settings.start_time` as Unix time, or None if it is not set."""
    if settings.start_time is None:
        return None
    try:
        start = datetime.fromisoformat(settings.start_time)
    except ValueError:
        raise InputError(
            "start_time must be ISO 8601, such as 2026-03-14T05:00:00Z, "
            f"got {settings.start_time!r}"
        ) from None
    return _to_unix_time(start, parse_timezone(settings.timezone))


def _build_directory_pattern(path: Path) -> Path:
    """Mask dates, because some recorders start a directory each day."""
    parts = path.absolute().parent.parts
    return Path(*(time.pattern if (time := parse_name_time(part)) else part for part in parts))


def identify_recording(path: str, stream: str, default_zone: tzinfo) -> Recording:
    """Return the file at `path`, named `stream`. A time without a zone is in `default_zone`."""
    file, recording = Path(path), Recording(path, stream)
    if not file.is_file():  # reading a pipe's header would consume it
        return recording
    metadata, name_time = read_recorder_metadata(file), parse_name_time(file.name)
    if metadata:
        start_time = _to_unix_time(metadata.start, default_zone)
        recording = Recording(path, stream, start_time, metadata.origin)
    elif name_time and name_time.has_time_of_day:
        start_time = _to_unix_time(name_time.start, default_zone)
        recording = Recording(path, stream, start_time, "the file name")
    if metadata and metadata.serial:
        return recording._replace(recorder=metadata.serial)
    if name_time:
        return recording._replace(recorder=str(_build_directory_pattern(file) / name_time.pattern))
    if metadata:
        pattern = file.absolute().with_name(_COUNTER.sub("*", file.stem) + file.suffix)
        return recording._replace(recorder=str(pattern), allows_pause=False)
    return recording
