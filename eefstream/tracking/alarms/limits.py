"""Finds the excursions of each channel beyond fixed limits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.errors import InputError, check_input
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.records import Alarm, Detection, TimedEvent

Bounds = tuple[float, float]

# The time inside the limits that ends an excursion, so that a value near a limit does not chatter.
_MIN_HOLD_SECONDS, _MAX_HOLD_SECONDS, _HOLD_SAMPLES = 10.0, 300.0, 30
_MAX_SCORE = 1e6


def parse_bounds(value: Any) -> Bounds:
    """Return `value`, a pair or "LOW:HIGH" in which either can be left out, as (low, high)."""
    try:
        low, high = value.split(":") if isinstance(value, str) else value
        low = -math.inf if low in ("", None) else float(low)
        high = math.inf if high in ("", None) else float(high)
    except (TypeError, ValueError):
        raise InputError(f"limits must be LOW:HIGH, such as 5:90 or :90, got {value!r}") from None
    check_input(low < high, f"limits must have LOW < HIGH, got {value!r}")
    return low, high


def parse_limits(limits: Any) -> dict[int | None, Bounds]:
    """Return `Tracker`'s `limits` by channel. The key None applies to every other channel."""
    if limits is None:
        return {}
    by_channel = limits if isinstance(limits, Mapping) else {None: limits}
    return {channel: parse_bounds(bounds) for channel, bounds in by_channel.items()}


@dataclass
class _Excursion:
    start: int
    end: int  # the index after the latest sample beyond the limits
    limit: float
    peak: float  # the value furthest beyond `limit`
    inside_count: int = 0  # samples received since `end`


class LimitMonitor:
    """Applies `limits` from `parse_limits` to `channel_count` channels of `stream` at `rate` Hz.

    A record's `id` is provisional: -1 for channel 0, -2 for channel 1 and so on.
    """

    state_names = ("_excursions",)

    def __init__(
        self, stream: str, rate: float, limits: dict[int | None, Bounds], channel_count: int
    ) -> None:
        unknown = set(limits) - {None, *range(channel_count)}
        check_input(not unknown, f"limits names channels {unknown}, but there are {channel_count}")
        self._stream, self._rate = stream, rate
        self.bounds_by_channel = {
            channel: bounds
            for channel in range(channel_count)
            if (bounds := limits.get(channel, limits.get(None)))
        }
        hold_length = min(max(_MIN_HOLD_SECONDS * rate, _HOLD_SAMPLES), _MAX_HOLD_SECONDS * rate)
        self._hold_length = max(int(hold_length), 1)
        self._excursions: dict[int, _Excursion] = {}

    def scan_samples(self, buffer: FrameBuffer) -> list[TimedEvent]:
        """Return the alarms and detections that the latest block of `buffer` raises."""
        events: list[TimedEvent] = []
        first, offset = buffer.append_index, buffer.column_offset
        # An excursion can outlive its limits, if they were removed at a restart.
        for channel in self.bounds_by_channel.keys() | self._excursions.keys():
            x = buffer.samples[channel, first + offset : buffer.end_index + offset]
            low, high = self.bounds_by_channel.get(channel, (-math.inf, math.inf))
            is_outside = ((x < low) | (x > high)) & np.isfinite(x)
            if channel in self._excursions or is_outside.any():
                events += self._track_channel(channel, x, is_outside, first)
        return events

    def close_excursions(self, end_index: int) -> list[TimedEvent]:
        """End the open excursions where the input ends, at `end_index`."""
        return [self._end_excursion(channel, end_index, True) for channel in list(self._excursions)]

    def _track_channel(
        self, channel: int, x: Floats, is_outside: Array, first_index: int
    ) -> list[TimedEvent]:
        events = []
        received = np.flatnonzero(np.isfinite(x))  # a gap is no evidence of a return
        for run in np.split(received, np.flatnonzero(np.diff(is_outside[received])) + 1):
            excursion = self._excursions.get(channel)
            if len(run) and is_outside[run[0]]:
                if excursion is None:
                    start = first_index + int(run[0])
                    events.append(self._start_excursion(channel, start, float(x[run[0]])))
                    excursion = self._excursions[channel]
                values = [excursion.peak, float(x[run].min()), float(x[run].max())]
                excursion.peak = max(values, key=lambda value: abs(value - excursion.limit))
                excursion.end, excursion.inside_count = first_index + int(run[-1]) + 1, 0
            elif excursion:
                needed_count = self._hold_length - excursion.inside_count
                excursion.inside_count += len(run)
                if len(run) >= needed_count:
                    known_index = first_index + int(run[needed_count - 1]) + 1
                    events.append(self._end_excursion(channel, known_index, False))
        return events

    def _start_excursion(self, channel: int, index: int, value: float) -> TimedEvent:
        low, high = self.bounds_by_channel[channel]
        self._excursions[channel] = _Excursion(
            index, index + 1, high if value > high else low, value
        )
        t = (index + 1) / self._rate
        return TimedEvent(index + 1, Alarm(t=t, channel=channel, **self._get_fields(channel)))

    def _end_excursion(self, channel: int, known_index: int, is_cut_short: bool) -> TimedEvent:
        fields, excursion = self._get_fields(channel), self._excursions.pop(channel)
        end = excursion.end / self._rate
        detection = Detection(end=end, channels=[channel], cut_short=is_cut_short, **fields)
        return TimedEvent(known_index, detection)

    def _get_fields(self, channel: int) -> dict[str, Any]:
        excursion = self._excursions[channel]
        excess = abs(excursion.peak - excursion.limit) / (abs(excursion.limit) or 1.0)
        return {
            "stream": self._stream,
            "id": -1 - channel,
            "start": excursion.start / self._rate,
            "kind": "limit",
            "score": min(1 + excess, _MAX_SCORE),
            "peak_hz": 0.0,
            "value_before": excursion.limit,
            "value_after": excursion.peak,
        }
