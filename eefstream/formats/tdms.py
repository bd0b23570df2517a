"""National Instruments' TDMS format."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from eefstream.arrays import Array
from eefstream.formats.extras import convert_library_errors, import_extra
from eefstream.formats.named_arrays import NamedArray, read_named_arrays
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block, StreamStateChange

log = logging.getLogger(__name__)

_RATE_DIGITS = 12  # removes the rounding error of 1 / wf_increment
_SECOND_UNITS = ("", "s", "sec", "second", "seconds")


def _read_chunks(channel: Any, path: Path) -> Iterator[Array]:
    with convert_library_errors(path, "TDMS"):
        for chunk in channel.data_chunks():
            yield chunk[:]


def _find_exclusion_reason(channel: Any) -> str | None:
    if not len(channel):
        return "empty"
    if channel.dtype.kind not in "fiubM":
        return "complex numbers" if channel.dtype.kind == "c" else "text"
    axis_unit = str(channel.properties.get("wf_xunit_string", ""))
    return None if axis_unit.lower() in _SECOND_UNITS else f"its axis is in {axis_unit}, not s"


def _get_start_time(properties: dict[str, Any]) -> float | None:
    """Return the Unix time of a waveform's first sample, or None if its time is relative."""
    start_time = properties.get("wf_start_time")
    if not isinstance(start_time, np.datetime64):
        return None
    seconds = float((start_time - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    # Relative times count from LabVIEW's epoch, 1904.
    return seconds + float(properties.get("wf_start_offset", 0.0)) if seconds > 0 else None


def _describe_channel(channel: Any, name: str, path: Path) -> NamedArray:
    properties = channel.properties
    interval = float(properties.get("wf_increment", 0.0))
    return NamedArray(
        name,
        channel.group_name,
        len(channel),
        _read_chunks(channel, path),
        unit=str(properties.get("unit_string") or properties.get("NI_UnitDescription", "")),
        rate=float(f"{1 / interval:.{_RATE_DIGITS}g}") if interval > 0 else None,
        rate_origin="wf_increment",
        epoch=_get_start_time(properties),
        is_datetime=channel.dtype.kind == "M",
    )


def read_tdms(
    path: Path, name: str, settings: InputSettings
) -> Iterator[Block | StreamStateChange]:
    """Yield the channels at `path`, as streams named after `name`.

    The channels of a group that have the same rate and start time are one stream.
    """
    nptdms = import_extra("nptdms", "tdms", path)
    nptdms.log.log_manager.set_level(logging.ERROR)  # it writes to stderr, across the dashboard
    with path.open("rb") as file:  # given a path, npTDMS trusts a .tdms_index that may be stale
        arrays, exclusions = [], []
        with convert_library_errors(path, "TDMS"):
            tdms_file = nptdms.TdmsFile.open(file)
            groups = [group for group in tdms_file.groups() if group.channels()]
            for channel in (channel for group in groups for channel in group.channels()):
                label = f"{channel.group_name}/{channel.name}" if len(groups) > 1 else channel.name
                if reason := _find_exclusion_reason(channel):
                    exclusions.append(f"{label}: {reason}")
                else:
                    arrays.append(_describe_channel(channel, label, path))
        if tdms_file.file_status.incomplete_final_segment:
            log.warning("%s is truncated: its last segment is incomplete", path)
        yield from read_named_arrays(arrays, exclusions, path, name, settings)
