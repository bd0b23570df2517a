"""miniSEED 2 and 3. Each channel is a stream, because channels have independent starts and gaps."""

from collections import deque
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pymseed

from eefstream.arrays import Array
from eefstream.errors import check_input
from eefstream.formats.miniseed_records import read_records
from eefstream.setting_groups import InputSettings
from eefstream.states import ConnectionState
from eefstream.streams import BLOCK_SAMPLES, Block, StreamStateChange

_MAX_TRACES = 4096
# A block ends where the record times depart from its epoch by more than both of these.
_MAX_DRIFT_SAMPLES, _MAX_DRIFT_SECONDS = 0.1, 0.001


class _Trace:
    """Joins the records of one channel into blocks, which list the file's `exclusions`."""

    def __init__(
        self, stream: str, channel_name: str, start_ns: int, rate: float, exclusions: dict[str, str]
    ) -> None:
        self.stream, self._channel_name, self._exclusions = stream, channel_name, exclusions
        self._rate, self._epoch = rate, start_ns / 1e9
        self._next_sample_ns = start_ns
        self._buffer: list[Array] = []
        self._buffer_index = 0  # of the first buffered sample
        self._next_index = 0
        self._recent_starts_ns: deque[int] = deque(maxlen=256)

    def _count_gap_samples(self, start_ns: int) -> int:
        """Return the gap before a record at `start_ns`. An overlap is negative."""
        return round((start_ns - self._next_sample_ns) * self._rate / 1e9)

    def correct_start_time(self, start_ns: int) -> int:
        """Return the time of the next sample if `start_ns` is within a second of it."""
        return self._next_sample_ns if abs(start_ns - self._next_sample_ns) < 10**9 else start_ns

    def can_append_record(self, start_ns: int, rate: float, sample_count: int) -> bool:
        """Return whether a record extends this trace or duplicates a recent record."""
        has_new_samples = self._count_gap_samples(start_ns) + sample_count > 0
        is_same_rate = abs(rate / self._rate - 1) < 1e-4
        return is_same_rate and (has_new_samples or start_ns in self._recent_starts_ns)

    def append_record(self, start_ns: int, samples: Array) -> Iterator[Block]:
        """Buffer the new samples of a record, after yielding those before a gap or a drift."""
        gap_samples = self._count_gap_samples(start_ns)
        if gap_samples + len(samples) > 0:
            record_index = self._next_index + gap_samples
            epoch = start_ns / 1e9 - record_index / self._rate
            max_drift = max(_MAX_DRIFT_SAMPLES / self._rate, _MAX_DRIFT_SECONDS)
            has_drifted = abs(epoch - self._epoch) > max_drift
            if gap_samples > 0 or has_drifted:
                yield from self.flush_buffer()
                self._buffer_index += max(gap_samples, 0)
            if has_drifted:
                self._epoch = epoch
            self._buffer.append(samples[max(-gap_samples, 0) :])
            self._next_index = record_index + len(samples)
            self._next_sample_ns = start_ns + round(len(samples) * 1e9 / self._rate)
            self._recent_starts_ns.append(start_ns)

    def flush_buffer(self) -> Iterator[Block]:
        """Yield the buffered samples, if any, as one block."""
        if self._buffer:
            block = Block(
                self.stream,
                self._buffer_index,
                self._rate,
                np.concatenate(self._buffer)[:, None],
                epoch=self._epoch,
                names=(self._channel_name,),
                description="miniSEED, rate from its records",
                has_sibling_streams=True,
                exclusions=tuple(f"{name}: {reason}" for name, reason in self._exclusions.items()),
            )
            self._buffer, self._buffer_index = [], block.end
            yield block


def _format_channel_name(source_id: str) -> str:
    try:
        return ".".join(pymseed.sourceid2nslc(source_id))
    except ValueError:  # miniSEED 3 allows any identifier
        return source_id.removeprefix("FDSN:")


def _is_channel_selected(channel_name: str, channel_number: int, patterns: list[str]) -> bool:
    return not patterns or any(
        pattern == str(channel_number) or pattern in channel_name.split(".")
        if pattern.isdecimal()
        else fnmatch(channel_name.upper(), f"*{pattern}*")
        for pattern in patterns
    )


def _flush_traces(traces: dict[str, _Trace]) -> Iterator[Block]:
    for trace in traces.values():
        yield from trace.flush_buffer()


def read_miniseed(
    path: Path, name: str, settings: InputSettings
) -> Iterator[Block | StreamStateChange]:
    """Yield each channel of the file at `path` as the stream `name`/NET.STA.LOC.CHA.

    `settings.column` selects channels by number or by a substring of NET.STA.LOC.CHA. Digits
    also match a whole code, such as the station 1002.
    """
    traces: dict[str, _Trace] = {}
    channel_names: dict[str, str | None] = {}  # None for a channel that is not selected
    patterns = [part for column in settings.column for part in column.upper().split(",")]
    buffered_count = 0
    exclusions: dict[str, str] = {}
    for record in read_records(path, exclusions):
        source_id, start_ns, rate = record.source_id, record.start_ns, record.rate
        if (samples := record.samples) is None:
            if len(exclusions) < _MAX_TRACES:
                exclusions[_format_channel_name(source_id)] = "records of text or without samples"
            continue
        if source_id not in channel_names:
            channel_number = len(channel_names)
            check_input(channel_number < _MAX_TRACES, f"{path} has over {_MAX_TRACES:,} channels")
            candidate = _format_channel_name(source_id)
            is_selected = _is_channel_selected(candidate, channel_number, patterns)
            channel_names[source_id] = candidate if is_selected else None
        if (channel_name := channel_names[source_id]) is None:
            continue
        trace = traces.get(source_id)
        if trace and record.has_invalid_fraction:
            start_ns = trace.correct_start_time(start_ns)
        if trace and not trace.can_append_record(start_ns, rate, len(samples)):
            yield from trace.flush_buffer()
            yield StreamStateChange(trace.stream, ConnectionState.ENDED)
            trace = None
        if trace is None:
            trace = _Trace(f"{name}/{channel_name}", channel_name, start_ns, rate, exclusions)
            traces[source_id] = trace
        yield from trace.append_record(start_ns, samples)
        buffered_count += len(samples)
        if buffered_count > BLOCK_SAMPLES:
            buffered_count = 0
            yield from _flush_traces(traces)
    check_input(
        traces or not channel_names, f"no channel of {path} matches --column {','.join(patterns)}"
    )
    yield from _flush_traces(traces)
