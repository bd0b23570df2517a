"""Groups the named arrays of a container file, such as MAT or TDMS, into streams."""

import logging
import math
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from eefstream.arrays import Array
from eefstream.errors import check_input
from eefstream.formats.options import log_warning_once
from eefstream.setting_groups import InputSettings
from eefstream.states import ConnectionState
from eefstream.streams import BLOCK_SAMPLES, Block, StreamStateChange
from eefstream.text import escape_control_characters
from eefstream.transforms.select_channels import resolve_channel_names

log = logging.getLogger(__name__)

_MIN_SIGNAL_LENGTH = 32  # beside a longer array, a shorter one is metadata such as a date vector
# A capital T is a temperature.
_TIME_NAME = re.compile(r"(.*[./])?(t|(?i:times?|timestamps?))( ?[(\[]\D*[)\]])?")
_NO_RATE = "states no rate: give its sample rate with --rate"


@dataclass(frozen=True, eq=False)
class NamedArray:
    """A vector of `length` values, whose consecutive `chunks` are read once."""

    name: str
    group: str
    """Arrays with the same `group`, `rate` and `epoch` are the channels of one stream."""
    length: int
    chunks: Iterable[Array]
    unit: str = ""
    rate: float | None = None
    rate_origin: str = ""
    epoch: float | None = None
    is_datetime: bool = False


class _ArrayReader:
    """Reads an array in pieces of any length, whatever the length of its chunks."""

    def __init__(self, array: NamedArray) -> None:
        self._chunks = iter(array.chunks)
        self._padding = np.datetime64("NaT", "us") if array.is_datetime else np.nan
        self._remainder: Array = np.empty(0)

    def read_values(self, count: int) -> Array:
        """Return the next `count` values. Those after the array's end are missing."""
        pieces = []
        while count:
            if not len(self._remainder):
                chunk = next(self._chunks, None)
                self._remainder = np.full(count, self._padding) if chunk is None else chunk
                continue
            pieces.append(self._remainder[:count])
            self._remainder = self._remainder[count:]
            count -= len(pieces[-1])
        return np.concatenate(pieces)


def _read_columns(arrays: Sequence[NamedArray]) -> Iterator[list[Array]]:
    """Yield the next values of each of `arrays`, to the end of the longest."""
    readers = [_ArrayReader(array) for array in arrays]
    length, row_count = max(array.length for array in arrays), BLOCK_SAMPLES // len(arrays) + 1
    for index in range(0, length, row_count):
        yield [reader.read_values(min(row_count, length - index)) for reader in readers]


def _read_uniform_blocks(
    arrays: Sequence[NamedArray], stream: str, settings: InputSettings
) -> Iterator[Block]:
    first, index = arrays[0], 0
    rate = first.rate or settings.rate or 0.0
    if settings.rate and not math.isclose(settings.rate, rate):
        log_warning_once(f"--rate {settings.rate:.10g}: not applied to channels that state a rate")
    origin = first.rate_origin if first.rate else "--rate"
    for columns in _read_columns(arrays):
        yield Block(
            stream,
            index,
            rate,
            np.column_stack(columns),
            first.epoch,
            names=tuple(array.name for array in arrays),
            units=tuple(array.unit for array in arrays),
            length=max(array.length for array in arrays),
            description=f"rate from {origin}" if rate else _NO_RATE,
        )
        index += len(columns[0])


def _read_timestamped_blocks(
    arrays: Sequence[NamedArray], path: Path, stream: str, settings: InputSettings
) -> Iterator[Block | StreamStateChange]:
    """Read `arrays`, of which the first holds the time, as the columns of a table."""
    import pandas as pd

    from eefstream.formats.tables.frames import read_frames

    names = [array.name for array in arrays]

    def build_frames() -> Iterator[pd.DataFrame]:
        start = 0
        for columns in _read_columns(arrays):
            index = pd.RangeIndex(start, start + len(columns[0]))
            yield pd.DataFrame(dict(zip(names, columns, strict=True)), index)
            start = index.stop

    table_settings = msgspec.structs.replace(settings, time_column=names[0], column=names[1:])
    units, row_count = [array.unit for array in arrays], arrays[0].length
    return read_frames(
        build_frames(), path, stream, table_settings, units=units, row_count=row_count
    )


def _find_time_arrays(arrays: Sequence[NamedArray], settings: InputSettings) -> list[NamedArray]:
    if settings.time_column:
        indices = resolve_channel_names([settings.time_column], [array.name for array in arrays])
        return [arrays[index] for index in indices]
    unselected = [array for array in arrays if array.name not in settings.column]
    return [array for array in unselected if array.is_datetime or _TIME_NAME.fullmatch(array.name)]


def _select_signals(
    signals: list[NamedArray], timed_groups: Container[str], settings: InputSettings
) -> tuple[list[NamedArray], list[str]]:
    """Return the `signals` to read, and the exclusions of the others unless --column selects."""
    if settings.column:
        indices = resolve_channel_names(settings.column, [array.name for array in signals])
        return [signals[index] for index in indices], []
    short = [array for array in signals if array.length < _MIN_SIGNAL_LENGTH]
    exclusions = []
    if len(short) < len(signals):
        exclusions += [f"{array.name}: has only {array.length} values" for array in short]
        signals = [array for array in signals if array not in short]
    untimed = [array for array in signals if not array.rate and array.group not in timed_groups]
    if not settings.rate and 0 < len(untimed) < len(signals):
        exclusions += [f"{array.name}: {_NO_RATE}" for array in untimed]
        log.warning("%s and %d more are not read without --rate", untimed[0].name, len(untimed) - 1)
        signals = [array for array in signals if array not in untimed]
    return signals, exclusions


def _group_by_stream(signals: Sequence[NamedArray], name: str) -> dict[str, list[NamedArray]]:
    """Return `signals` by stream name: `name`, or else `name`/GROUP, or else `name`/ARRAY."""
    streams: dict[tuple[str, float | None, float | None], list[NamedArray]] = {}
    for array in signals:
        streams.setdefault((array.group, array.rate, array.epoch), []).append(array)
    if len(streams) == 1:
        return {name: list(signals)}
    stream_counts = Counter(group for group, _, _ in streams)
    return {
        escape_control_characters(
            f"{name}/{group if stream_counts[group] == 1 else arrays[0].name}"
        ): arrays
        for (group, _, _), arrays in streams.items()
    }


def read_named_arrays(
    arrays: Sequence[NamedArray],
    exclusions: Sequence[str],
    path: Path,
    name: str,
    settings: InputSettings,
) -> Iterator[Block | StreamStateChange]:
    """Yield `arrays`, from the file at `path`, as one or more streams named after `name`.

    `exclusions` describe the file's other contents, as in `Block`. Channels are numbered across
    the file. A group with an array of times and no rate is read like a table.
    """
    time_arrays = _find_time_arrays(arrays, settings)
    time_by_group = {array.group: array for array in reversed(time_arrays)}
    signals = [array for array in arrays if array not in time_arrays and not array.is_datetime]
    check_input(signals, "; ".join([f"{path} has no numeric array", *exclusions[:3]]))
    number_by_name = {array.name: number for number, array in enumerate(signals)}
    time_exclusions = [
        f"{array.name}: time" for array in arrays if array.name not in number_by_name
    ]
    signals, signal_exclusions = _select_signals(signals, time_by_group, settings)
    all_exclusions = (*exclusions, *time_exclusions, *signal_exclusions)
    streams = _group_by_stream(signals, name)
    for stream, members in streams.items():
        time_array = time_by_group.get(members[0].group)
        if time_array and (settings.time_column or not members[0].rate):
            items = _read_timestamped_blocks([time_array, *members], path, stream, settings)
        else:
            items = _read_uniform_blocks(members, stream, settings)
        end_by_stream: dict[str, int] = {}
        for item in items:
            if not isinstance(item, Block):  # a change of rate ends a stream
                end_by_stream.pop(item.stream, None)
                yield item
                continue
            numbers = tuple(number_by_name[channel_name] for channel_name in item.names)
            end_by_stream[item.stream] = item.end
            yield replace(
                item,
                channel_numbers=() if numbers == tuple(range(len(number_by_name))) else numbers,
                exclusions=all_exclusions,
                has_sibling_streams=item.has_sibling_streams or len(streams) > 1,
            )
        if len(streams) > 1:
            for ended_stream, end in end_by_stream.items():
                yield StreamStateChange(ended_stream, ConnectionState.ENDED, end)
        all_exclusions = ()  # they belong to the file, so only its first stream lists them
