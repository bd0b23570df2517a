"""Reads the data records of a miniSEED or SEED file, and resynchronizes after other bytes."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pymseed

from eefstream.arrays import Array
from eefstream.errors import check_input

log = logging.getLogger(__name__)

_WINDOW_BYTES = 2**20  # also the maximum record length
_SIGNATURE_BYTES = 8
_DATA_SIGNATURE = re.compile(rb"MS\x03|[\d \0]{6}[DRQM][ \0]")
_CONTROL_SIGNATURE = re.compile(rb"\d{6}[VAST][ *]")
_FILLER_BYTES = b"\0 0123456789"  # a noise record is a sequence number and blanks

# Some digitizers round the 0.0001 s field up to 10000, which libmseed rejects.
_FRACTION_FIELD, _FRACTION_UNIT_NS = slice(28, 30), 100_000
_VALID_FRACTIONS = {(10_000).to_bytes(2, "big"): (9999).to_bytes(2, "big")}
_VALID_FRACTIONS |= {(10_000).to_bytes(2, "little"): (9999).to_bytes(2, "little")}


@dataclass(slots=True)
class DataRecord:
    """One record. `start_ns` is a Unix time in nanoseconds, and `rate` is in Hz."""

    source_id: str
    start_ns: int
    rate: float
    samples: Array | None
    """Shaped (n,), or None if the record is not a time series."""
    byte_count: int
    has_invalid_fraction: bool = False
    """The fraction of a second in its header is out of range, so `start_ns` is approximate."""


def _convert_record(record: Any) -> DataRecord:
    rate = record.samprate
    is_series = record.numsamples and rate > 0 and record.sampletype != "t"
    samples = record.np_datasamples.copy() if is_series else None  # pymseed reuses its array
    return DataRecord(record.sourceid, record.starttime, rate, samples, record.reclen)


def _parse_records(window: bytes) -> Iterator[DataRecord]:
    """Yield the valid records at the start of `window`."""
    try:
        yield from map(_convert_record, pymseed.MS3Record.from_buffer(window, unpack_data=True))
    except pymseed.MiniSEEDError:
        return


def _repair_record(window: bytes) -> DataRecord | None:
    if fraction := _VALID_FRACTIONS.get(window[_FRACTION_FIELD]):
        repaired = bytearray(window)
        repaired[_FRACTION_FIELD] = fraction
        if record := next(_parse_records(bytes(repaired)), None):
            start_ns = record.start_ns + _FRACTION_UNIT_NS
            return replace(record, start_ns=start_ns, has_invalid_fraction=True)
    return None


def _count_bytes_to_skip(window: bytes) -> int:
    if match := _DATA_SIGNATURE.search(window, 1):
        return match.start()
    return len(window) - _SIGNATURE_BYTES if len(window) == _WINDOW_BYTES else len(window)


def read_records(path: Path, exclusions: dict[str, str]) -> Iterator[DataRecord]:
    """Yield the records at `path`, and add the reason for each kind of skip to `exclusions`."""
    offset = record_count = damaged_bytes = 0
    is_in_control_headers = False
    with path.open("rb") as file:
        while window := file.read(_WINDOW_BYTES):
            window_offset = offset
            repaired = _repair_record(window)
            for record in [repaired] if repaired else _parse_records(window):
                offset += record.byte_count
                record_count += 1
                is_in_control_headers = False
                yield record
            if offset == window_offset:
                skipped = window[: _count_bytes_to_skip(window)]
                offset += len(skipped)
                is_in_control_headers |= bool(_CONTROL_SIGNATURE.match(skipped))
                if is_in_control_headers:
                    exclusions["SEED control headers"] = "no samples"
                elif not skipped.strip(_FILLER_BYTES):
                    exclusions["blank records"] = "no samples"
                else:
                    damaged_bytes += len(skipped)
                    exclusions["damaged records"] = f"{damaged_bytes:,} bytes cannot be decoded"
            file.seek(offset)
    check_input(record_count, f"{path} is not readable miniSEED: it has no valid data record")
    if damaged_bytes:
        log.warning("%s is truncated or corrupt: %d bytes are skipped", path, damaged_bytes)
