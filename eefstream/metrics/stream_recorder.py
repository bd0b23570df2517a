"""Keeps the current metric values of one stream."""

import time

import numpy as np

from eefstream.metrics.snapshots import Level, StreamSnapshot
from eefstream.monitoring.lag import LagEstimator
from eefstream.monitoring.stream_status import StreamStatus
from eefstream.records import Alarm, Trend
from eefstream.streams import Block, Output

SCORE_PERIOD_SECONDS = 15.0  # a score is the peak of the current and the previous period
_MIN_LEVEL_SAMPLES = 16


class StreamRecorder:
    """The event loop calls `add_output`, and any thread may call `create_snapshot`.

    No lock is needed, because `create_snapshot` reads each mutable value in one atomic operation.
    """

    def __init__(self, name: str) -> None:
        self.status, self.lag = StreamStatus(name), LagEstimator()
        self._arrival_time = self._period_end = time.monotonic()
        self._state_label = self.status.state_label
        self._active_kinds: tuple[str, ...] = ()
        self._last_alarm: tuple[str, float] | None = None
        self._alarm_count = 0
        self._levels: dict[int, Level] = {}
        self._peak_scores = self._previous_peak_scores = np.zeros(0)

    def add_output(self, output: Output, now: float) -> None:
        """Apply `output`, which arrived at the monotonic time `now`, in seconds."""
        block, update = output.block, output.update
        if output.events or not self.status.channels:
            self._apply_events(output)
        if block is None:
            return
        if len(block.samples):
            self._arrival_time = now
            if block.live:
                self.lag.record_arrival(block.end / block.rate, now)
            if not self._levels and len(block.samples) >= _MIN_LEVEL_SAMPLES:
                self._measure_first_levels(block)
        elif block.epoch is not None and self.lag.last_arrival_time is None:  # a restored stream
            self._arrival_time = now - max(time.time() - block.epoch - block.end / block.rate, 0.0)
        if update is not None and len(update):
            if now >= self._period_end:
                self._start_score_period(block.samples.shape[1], now)
            update.update_peak_scores(self._peak_scores)

    def _start_score_period(self, channel_count: int, now: float) -> None:
        is_adjacent = len(self._peak_scores) and now < self._period_end + SCORE_PERIOD_SECONDS
        self._previous_peak_scores = self._peak_scores if is_adjacent else np.zeros(channel_count)
        self._peak_scores, self._period_end = np.zeros(channel_count), now + SCORE_PERIOD_SECONDS

    def _apply_events(self, output: Output) -> None:
        status = self.status
        status.apply_output(output)
        self._state_label = status.state_label
        self._active_kinds = tuple({alarm.kind: None for alarm in status.open_alarms.values()})
        for event in output.events:
            if isinstance(event, Alarm):
                self._alarm_count += 1
                self._last_alarm = event.kind, time.time()
            elif isinstance(event, Trend):
                self._levels[event.channel or 0] = Level(event.mean, event.rms, event.unit or "")

    def _measure_first_levels(self, block: Block) -> None:
        """The first trend record takes a minute."""
        with np.errstate(invalid="ignore", over="ignore"):
            means, deviations = block.samples.mean(axis=0), block.samples.std(axis=0)
        channels = self.status.channels
        self._levels = {
            channel: Level(float(mean), float(deviation), channels.get_unit(channel))
            for channel, mean, deviation in zip(channels.numbers, means, deviations, strict=False)
        }

    def create_snapshot(self, now: float) -> StreamSnapshot:
        """Return the values at the monotonic time `now`, in seconds."""
        channels = self.status.channels
        scores = map(max, self._peak_scores.tolist(), self._previous_peak_scores.tolist())
        return StreamSnapshot(
            name=self.status.stream,
            state=self._state_label,
            age_seconds=max(now - self._arrival_time, 0.0),
            alarm_count=self._alarm_count,
            active_kinds=self._active_kinds,
            last_alarm=self._last_alarm,
            channel_names=dict(zip(channels.numbers, channels.names, strict=False)),
            scores=dict(zip(channels.numbers, scores, strict=False)),
            orders=self.status.orders.copy(),
            levels=self._levels.copy(),
        )
