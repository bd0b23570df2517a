"""The start time and recorder serial in a WAV file's GUANO, BWF or AudioMoth metadata."""

import re
import struct
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import NamedTuple

_CHUNK_IDS = (b"fmt ", b"ds64", b"guan", b"bext", b"LIST")
_MAX_CHUNK_COUNT = 64  # samples after a stale data size would be walked as chunks
_MAX_CHUNK_BYTES = 2**16
_RF64_SIZE_PLACEHOLDER = 0xFFFFFFFF
_BEXT_TIME_FIELDS = struct.Struct("<320x10s8sQ")  # OriginationDate, OriginationTime, TimeReference
_MAX_TIME_REFERENCE_ERROR = timedelta(seconds=2)
_MIN_YEAR = 1971  # writers without a clock state 1970, or 1858 as AES31 specifies
_AUDIOMOTH_COMMENT = re.compile(
    r"Recorded at (?P<time>\d\d:\d\d:\d\d)(?P<fraction>\.\d+)? (?P<date>\d\d/\d\d/\d{4}) "
    r"\(UTC(?:(?P<sign>[+-])(?P<hours>\d+))?(?::(?P<minutes>\d\d))?\)"
    r"(?: by AudioMoth (?P<serial>\w+))?"
)


class RecorderMetadata(NamedTuple):
    """`start` is naive if the metadata states no zone. `serial` is "" if it is unknown."""

    start: datetime
    origin: str
    serial: str = ""


def _read_chunks(path: Path) -> dict[bytes, bytes]:
    """Return the metadata chunks on both sides of the samples. Chunks with one id are joined."""
    chunks: dict[bytes, bytes] = {}
    with suppress(OSError, struct.error), path.open("rb") as file:
        if not re.fullmatch(rb"(?s)(RIFF|RF64|BW64)....WAVE", file.read(12)):
            return chunks
        for _ in range(_MAX_CHUNK_COUNT):
            chunk_id, size = struct.unpack("<4sI", file.read(8))
            if chunk_id == b"data" and size == _RF64_SIZE_PLACEHOLDER:
                (size,) = struct.unpack_from("<8xQ", chunks.get(b"ds64", b""))
            next_offset = file.tell() + size + size % 2
            if chunk_id in _CHUNK_IDS:
                content = file.read(min(size, _MAX_CHUNK_BYTES))
                chunks[chunk_id] = chunks.get(chunk_id, b"") + content
            file.seek(min(next_offset, path.stat().st_size))
    return chunks


def _parse_guano(chunks: dict[bytes, bytes]) -> RecorderMetadata:
    lines = chunks[b"guan"].decode(errors="replace").replace("\0", " ").split("\n")
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    start = datetime.fromisoformat(fields["Timestamp"])
    return RecorderMetadata(start, "GUANO metadata", fields.get("Serial", ""))


def _parse_bwf(chunks: dict[bytes, bytes]) -> RecorderMetadata:
    date, time, samples_since_midnight = _BEXT_TIME_FIELDS.unpack_from(chunks[b"bext"])
    # EBU Tech 3285 allows several separators, so the fields are read by position.
    midnight = datetime(int(date[:4]), int(date[5:7]), int(date[8:]))
    start = midnight.replace(hour=int(time[:2]), minute=int(time[3:5]), second=int(time[6:]))
    (rate,) = struct.unpack_from("<4xI", chunks[b"fmt "])
    # TimeReference is exact to a sample, but it can also be a timecode unrelated to the clock.
    exact_start = midnight + timedelta(seconds=samples_since_midnight / rate)
    is_time_of_day = abs(exact_start - start) <= _MAX_TIME_REFERENCE_ERROR
    return RecorderMetadata(exact_start if is_time_of_day else start, "BWF metadata")


def _parse_audiomoth(chunks: dict[bytes, bytes]) -> RecorderMetadata | None:
    match = _AUDIOMOTH_COMMENT.search(chunks[b"LIST"].decode("latin-1"))
    if not match:
        return None
    offset = timedelta(hours=int(match["hours"] or 0), minutes=int(match["minutes"] or 0))
    start = datetime.strptime(f"{match['date']} {match['time']}", "%d/%m/%Y %H:%M:%S")
    start += timedelta(seconds=float(match["fraction"] or 0))
    start = start.replace(tzinfo=timezone(-offset if match["sign"] == "-" else offset))
    return RecorderMetadata(start, "AudioMoth metadata", match["serial"] or "")


def read_recorder_metadata(path: Path) -> RecorderMetadata | None:
    """Return the first valid metadata of the file at `path`, or None if it has none."""
    chunks = _read_chunks(path)
    for parse_chunks in (_parse_guano, _parse_bwf, _parse_audiomoth):
        with suppress(KeyError, ValueError, ArithmeticError, struct.error):  # absent or invalid
            if (metadata := parse_chunks(chunks)) and metadata.start.year >= _MIN_YEAR:
                return metadata
    return None
