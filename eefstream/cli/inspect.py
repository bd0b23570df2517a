"""`eefstream inspect`: the channels, rates and value ranges of sources."""

import argparse
import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import aclosing
from typing import Any

import numpy as np

from eefstream.app.runner import run_until_stopped
from eefstream.errors import InputError, check_input
from eefstream.pipeline import log_error
from eefstream.records import FORMAT_VERSION
from eefstream.settings import Settings
from eefstream.sources.registry import is_live_source, open_sources
from eefstream.states import ConnectionState
from eefstream.streams import Block, Source, format_iso_time
from eefstream.text import escape_control_characters

_DEFAULT_LIVE_SECONDS = 3.0
_MAX_EXCLUSIONS = 10_000  # per stream
_MIN_ARRIVAL_SECONDS = 0.1  # a shorter interval gives no usable arrival rate


class _StreamStatistics:
    """The finite sample count, minimum and maximum of each channel of one stream."""

    def __init__(self, first_block: Block) -> None:
        channel_count = first_block.samples.shape[1]
        self.bad_messages = 0
        self._first_block, self._end_index = first_block, first_block.index
        self._exclusions: dict[str, None] = {}  # an ordered set
        self._last_file, self._file_count = first_block.file, 1
        self._finite_counts = np.zeros(channel_count, int)
        self._minima = self._maxima = np.full(channel_count, np.nan)
        self._first_arrival = self._last_arrival = time.monotonic()

    def add_block(self, block: Block) -> None:
        if len(self._exclusions) < _MAX_EXCLUSIONS:
            self._exclusions |= dict.fromkeys(block.exclusions)
        if block.file != self._last_file:
            self._last_file, self._file_count = block.file, self._file_count + 1
        samples = np.ascontiguousarray(block.samples.T)
        is_finite = np.isfinite(samples)
        samples = samples if is_finite.all() else np.where(is_finite, samples, np.nan)
        if len(block.samples):
            self._minima = np.fmin(self._minima, np.fmin.reduce(samples, axis=1))
            self._maxima = np.fmax(self._maxima, np.fmax.reduce(samples, axis=1))
        self._finite_counts += np.count_nonzero(is_finite, axis=1)
        self._end_index, self._last_arrival = max(block.end, self._end_index), time.monotonic()

    def build_exclusion_rows(self) -> Iterator[dict[str, Any]]:
        for exclusion in self._exclusions:
            name, _, reason = exclusion.partition(": ")
            row = {"type": "exclusion", "stream": self._first_block.stream}
            yield {**row, "name": name, "reason": reason, "v": FORMAT_VERSION}

    def build_channel_rows(self) -> Iterator[dict[str, Any]]:
        block = self._first_block
        for column, count in enumerate(self._finite_counts.tolist()):
            channel = block.get_channel_number(column)
            row: dict[str, Any] = {"type": "channel", "stream": block.stream, "channel": channel}
            if block.names:
                row["name"] = block.names[column]
            if block.units and block.units[column]:
                row["unit"] = block.units[column]
            row |= {
                "rate": block.rate or None,
                "samples": count,
                "min": float(self._minima[column]) if count else None,
                "max": float(self._maxima[column]) if count else None,
                "lost_samples": self._end_index - count,
                "about": block.description,
            }
            if block.epoch is not None:
                row["time"] = format_iso_time(block.epoch, 0.0)
            if block.file:
                row["file"], row["file_count"] = block.file.path, self._file_count
            if block.live:
                row["arriving_rate"] = self._estimate_arrival_rate()
                row["bad_messages"] = self.bad_messages
            yield row | {"v": FORMAT_VERSION}

    def _estimate_arrival_rate(self) -> float | None:
        elapsed_seconds = self._last_arrival - self._first_arrival
        if elapsed_seconds <= _MIN_ARRIVAL_SECONDS:
            return None
        return float(f"{(self._end_index - self._first_block.end) / elapsed_seconds:.3g}")


async def _scan_source(source: Source, statistics: list[_StreamStatistics]) -> bool:
    """Append an entry to `statistics` per stream, and return whether `source` had no error."""
    open_streams: dict[str, _StreamStatistics] = {}
    try:
        async with aclosing(source):
            async for item in source:
                if isinstance(item, Block):
                    if item.stream not in open_streams:
                        open_streams[item.stream] = _StreamStatistics(item)
                        statistics.append(open_streams[item.stream])
                    open_streams[item.stream].add_block(item)
                elif item.state is ConnectionState.ENDED and item.stream in open_streams:
                    open_streams.pop(item.stream).bad_messages = item.bad_messages
    except (InputError, OSError) as error:
        log_error(error)
        return False
    return True


def _format_exclusion_row(row: dict[str, Any]) -> str:
    return escape_control_characters(f"{row['stream']} excludes {row['name']}: {row['reason']}")


def _format_channel_row(row: dict[str, Any]) -> str:
    rate = f"{row['rate']:.10g} Hz" if row["rate"] else "no rate (give --rate)"
    parts = [f"rate {rate}", f"samples {row['samples']}"]
    parts += [f"{key} {row[key]:.6g}" for key in ("min", "max") if row[key] is not None]
    optional_keys = ("unit", "lost_samples", "bad_messages", "arriving_rate", "time", "file")
    parts += [f"{key.replace('_', ' ')} {row[key]}" for key in optional_keys if row.get(key)]
    if row.get("file_count", 1) > 1:
        parts[-1] += f" and {row['file_count'] - 1:,} more"
    name = f" {row['name']}" if "name" in row else ""
    return escape_control_characters(
        f"{row['stream']} channel {row['channel']}{name}: {', '.join(parts)} ({row['about']})"
    )


def run_inspect(arguments: argparse.Namespace, settings: Settings) -> int:
    """Print a line per channel and per exclusion of `settings.sources`.

    The lines are JSON if `arguments.json` is set. The exit status is 1 if a source failed, or 2
    if no channel was read either.
    """
    if settings.input.duration is None and any(map(is_live_source, settings.sources)):
        settings = settings.replace_values(duration=_DEFAULT_LIVE_SECONDS)
    stop, statistics = asyncio.Event(), list[_StreamStatistics]()
    sources = open_sources(settings, stop, inspecting=True)

    async def scan_sources() -> list[bool]:
        return await asyncio.gather(*(_scan_source(source, statistics) for source in sources))

    try:
        successes = run_until_stopped(scan_sources(), stop)
    finally:
        for stream in statistics:
            for row in stream.build_channel_rows():
                print(json.dumps(row) if arguments.json else _format_channel_row(row))
            for row in stream.build_exclusion_rows():
                print(json.dumps(row) if arguments.json else _format_exclusion_row(row))
    if not all(successes):
        return 1 if statistics else 2
    check_input(statistics, "no samples were received: increase --duration")
    return 0
