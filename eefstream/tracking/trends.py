"""Derives `trend` records: each channel's statistics over a minute or a burst."""

import math

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.detectors.base import TEST_RESULT
from eefstream.detectors.findings import Struct
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.kernels.jit import compile_kernel, register_helper
from eefstream.kernels.simd import (
    LANES,
    broadcast_scalar,
    find_lane_maximum,
    get_pointer,
    load_lanes,
    sum_lanes,
    take_maximum,
    take_minimum,
)
from eefstream.records import OrderChange, TimedEvent, Trend

_PERIOD_SECONDS = 60.0
_MIN_PERIOD_LENGTH = 16  # samples
_MIN_FINAL_SHARE = 0.1  # of the samples of the previous period
_STEP = 2 * LANES  # two vectors for each addition to a sum, which hides its latency

# The sums are of powers of (sample - origin), so that a large offset does not cancel.
_TOTALS = np.dtype(
    [
        ("count", "i8"),
        ("end_index", "i8"),  # after the latest finite sample
        ("origin", "f8"),  # the first finite sample
        ("minimum", "f8"),
        ("maximum", "f8"),
        ("sum1", "f8"),
        ("sum2", "f8"),
        ("sum3", "f8"),
        ("sum4", "f8"),
        ("score", "f8"),
    ]
)


@register_helper
def _add_vectors(totals: Struct, x: Floats, start: int, stop: int) -> bool:
    """Add `x[start:stop]`, whole steps, to `totals`. If a value is not finite, return False."""
    origin = totals.origin if totals.count else x[start]
    sum1 = sum2 = sum3 = sum4 = broadcast_scalar(0.0)
    low = high = broadcast_scalar(origin)
    for index in range(start, stop, _STEP):
        first, second = load_lanes(x, index), load_lanes(x, index + LANES)
        low = take_minimum(take_minimum(first, second), low)
        high = take_maximum(take_maximum(first, second), high)
        first, second = first - origin, second - origin
        first_square, second_square = first * first, second * second
        sum1 = sum1 + (first + second)
        sum2 = sum2 + (first_square + second_square)
        sum3 = sum3 + (first_square * first + second_square * second)
        sum4 = sum4 + (first_square * first_square + second_square * second_square)
    total = sum_lanes(sum1)
    if not math.isfinite(total):
        return False
    if not totals.count:
        totals.origin = totals.minimum = totals.maximum = origin
    totals.minimum = min(totals.minimum, -find_lane_maximum(low * -1.0))
    totals.maximum = max(totals.maximum, find_lane_maximum(high))
    totals.sum1 += total
    totals.sum2 += sum_lanes(sum2)
    totals.sum3 += sum_lanes(sum3)
    totals.sum4 += sum_lanes(sum4)
    totals.count += stop - start
    totals.end_index = stop
    return True


@register_helper
def _add_scalars(totals: Struct, x: Floats, start: int, stop: int) -> None:
    """Add the finite values of `x[start:stop]` to `totals`."""
    for index in range(start, stop):
        value = x[index]
        if math.isfinite(value):
            if not totals.count:
                totals.origin = totals.minimum = totals.maximum = value
            totals.minimum, totals.maximum = min(totals.minimum, value), max(totals.maximum, value)
            deviation = value - totals.origin
            totals.sum1 += deviation
            totals.sum2 += deviation**2
            totals.sum3 += deviation**3
            totals.sum4 += deviation**4
            totals.count += 1
            totals.end_index = index + 1


@compile_kernel
def _add_segments(
    totals: Array, samples: Floats, column_offset: int, start: int, stop: int, length: int
) -> None:
    """Add the sample indices `start` to `stop` to `totals`, in segments of `length`."""
    for channel in range(len(totals)):
        x = get_pointer(samples, channel * samples.shape[1] + column_offset)
        for first in range(start, stop, length):
            end = min(first + length, stop)
            vector_end = first + ((end - first) & -_STEP)
            is_added = vector_end > first and _add_vectors(totals[channel], x, first, vector_end)
            _add_scalars(totals[channel], x, vector_end if is_added else first, end)


@compile_kernel
def _add_scores(totals: Array, results: Array) -> None:
    """Raise the scores of `totals` to those of `results`, flat (frames, channels)."""
    for first in range(0, len(results), len(totals)):
        for channel in range(len(totals)):
            result = results[first + channel]
            if result.threshold > 0 and result.statistic > result.threshold * totals[channel].score:
                totals[channel].score = result.statistic / result.threshold


def _compute_statistics(totals: dict[str, float]) -> dict[str, float]:
    """Return the statistics of a `Trend` that are finite for `totals`, a `_TOTALS` element."""
    count = totals["count"]
    m1, m2 = totals["sum1"] / count, totals["sum2"] / count
    m3, m4 = totals["sum3"] / count, totals["sum4"] / count
    mean, variance = totals["origin"] + m1, max(m2 - m1 * m1, 0.0)
    low, high, rms = totals["minimum"], totals["maximum"], math.sqrt(variance)
    statistics = {"mean": mean, "minimum": low, "maximum": high, "rms": rms}
    if variance * variance > 0:
        central_m4 = m4 - m1 * (4 * m3 - m1 * (6 * m2 - 3 * m1 * m1))
        statistics["crest_factor"] = round(max(high - mean, mean - low) / rms, 3)
        statistics["kurtosis"] = round(central_m4 / (variance * variance), 3)
    if totals["score"]:
        statistics["score"] = round(totals["score"], 3)
    return {name: value for name, value in statistics.items() if math.isfinite(value)}


class TrendMonitor:
    """Summarises `channel_count` channels of `stream`, at `rate` Hz.

    A period starts at the first sample after the previous one, so that it never splits a short
    burst. Samples are added in whole segments of `history` samples, which the frame buffer must
    retain. This makes the rounding independent of the split, and most small pushes free.
    """

    state_names = (
        "_totals",
        "_orders",
        "_pending_results",
        "_start_index",
        "_next_index",
        "_due_index",
        "_previous_count",
    )

    def __init__(self, stream: str, rate: float, channel_count: int, history: int) -> None:
        self._stream, self._rate, self._segment_length = stream, rate, history
        self._period_length = max(round(_PERIOD_SECONDS * rate), _MIN_PERIOD_LENGTH)
        self._totals = np.zeros(channel_count, _TOTALS)
        self._orders = np.full(channel_count, -1)  # -1 before the first stable order
        self._pending_results = b""  # of TEST_RESULT; NumPy is slow to join small arrays
        self._start_index: int | None = None  # None between periods
        self._next_index = 0  # of the first sample that has not been added
        self._due_index = 0  # the end of the current segment or period
        self._previous_count = 0

    def add_block(self, buffer: FrameBuffer, results: bytes, events: list[TimedEvent]) -> None:
        """Add the latest block of `buffer`, and append the trends that it completes to `events`.

        `results` are the TEST_RESULT bytes of the block's frames, which `buffer` has not passed.
        `events` are the block's other events, from which the stable orders are taken.
        """
        self._pending_results += results
        if buffer.end_index < self._due_index and not events:
            return
        changes = [timed for timed in events if isinstance(timed.event, OrderChange)]
        while (start := self._find_start(buffer)) is not None:
            end = start + self._period_length
            if end > buffer.end_index:
                partial_length = (buffer.end_index - start) % self._segment_length
                self._add_samples(buffer, buffer.end_index - partial_length)
                self._due_index = min(self._next_index + self._segment_length, end)
                break
            self._add_samples(buffer, end)
            passed_count = max((end - buffer.next_end_index) // buffer.hop + 1, 0)
            passed_size = passed_count * len(self._totals) * TEST_RESULT.itemsize
            self._add_results(later_size=max(len(results) - passed_size, 0))
            self._apply_orders([change for change in changes if change.known_index <= end])
            events += self._end_period(end)
        if changes:
            self._apply_orders(changes)
        self._add_results()

    def close_period(self, buffer: FrameBuffer, events: list[TimedEvent]) -> list[TimedEvent]:
        """Return the trends of the partial period at the end of `buffer`, unless it is tiny.

        `events` are the stream's last ones, which can have a provisional order.
        """
        if self._start_index is None:
            return []
        self._add_samples(buffer, buffer.end_index)
        self._add_results()
        self._apply_orders(events)
        if self._totals["count"].max() < _MIN_FINAL_SHARE * self._previous_count:
            return []
        return self._end_period(buffer.end_index)

    def _find_start(self, buffer: FrameBuffer) -> int | None:
        """Return the first index of the current period, or None if it has no sample yet."""
        if self._start_index is None:
            first, offset = max(self._next_index, buffer.append_index), buffer.column_offset
            x = buffer.samples[: len(self._totals), first + offset : buffer.end_index + offset]
            if x.size and math.isfinite(x[0, 0]):
                self._start_index = self._next_index = first
            elif (is_received := np.isfinite(x).any(axis=0)).any():
                self._start_index = self._next_index = first + int(is_received.argmax())
        return self._start_index

    def _add_samples(self, buffer: FrameBuffer, stop: int) -> None:
        start, length = self._next_index, self._segment_length
        if start < buffer.append_index - length:  # the buffer has skipped lost samples
            start += (buffer.append_index - start) // length * length
        if stop > start:
            _add_segments(self._totals, buffer.samples, buffer.column_offset, start, stop, length)
        self._next_index = stop

    def _add_results(self, later_size: int = 0) -> None:
        """Add the pending results, except for their last `later_size` bytes."""
        pending = self._pending_results
        size = len(pending) - later_size
        _add_scores(self._totals, np.frombuffer(pending, TEST_RESULT, size // TEST_RESULT.itemsize))
        self._pending_results = pending[size:]

    def _apply_orders(self, events: list[TimedEvent]) -> None:
        for _, event in events:
            if isinstance(event, OrderChange):
                self._orders[event.channel or 0] = event.order

    def _end_period(self, known_index: int) -> list[TimedEvent]:
        assert self._start_index is not None
        trends, orders, self._previous_count = [], self._orders.tolist(), 0
        for channel, values in enumerate(self._totals.tolist()):
            totals, order = dict(zip(_TOTALS.names or (), values, strict=True)), orders[channel]
            self._previous_count = max(self._previous_count, totals["count"])
            statistics = _compute_statistics(totals) if totals["count"] else {}
            if "mean" in statistics and "rms" in statistics:  # else there is none, or an overflow
                trend = Trend(
                    t=totals["end_index"] / self._rate,
                    start=self._start_index / self._rate,
                    order=None if order < 0 else order,
                    stream=self._stream,
                    channel=channel,
                    **statistics,  # type: ignore[arg-type]
                )
                trends.append(TimedEvent(known_index, trend))
        self._totals = np.zeros(len(orders), _TOTALS)
        self._start_index = None
        return trends
