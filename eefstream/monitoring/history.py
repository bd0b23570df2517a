"""The bounded history of one stream: traces, spectra and events."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from eefstream.monitoring.channels import ChannelMap
from eefstream.monitoring.order_map import OrderMap
from eefstream.monitoring.spectra import Spectra
from eefstream.monitoring.stream_status import StreamStatus
from eefstream.monitoring.timeline import Timeline
from eefstream.monitoring.traces import NO_FRAME, Traces
from eefstream.records import (
    Alarm,
    AnyRecord,
    Defect,
    Detection,
    Diagnosis,
    Frame,
    Gap,
    OrderChange,
    Propeller,
    State,
    Status,
    Summary,
    Trend,
)
from eefstream.states import ChannelState
from eefstream.streams import Block, Output
from eefstream.tracking.update import Update

_DEFAULT_COLUMN_SECONDS = 0.125  # shorter for a short file, longer for a long file or hop
_MAX_STATE_RECORD_SECONDS = 60.0  # the longest interval that one state record fills


@dataclass(frozen=True)
class RetentionConfig:
    """The size limits of a `StreamHistory`."""

    column_count: int = 512
    """Timeline columns at each zoom level."""
    level_count: int = 12
    event_count: int = 300
    spectrum_channel_count: int = 0
    """The first channels, up to this many, have spectra from the first sample."""
    line_bin_count: int = 0
    """Frequency bins in which the model's lines are marked; 0 for no marks."""


class StreamHistory:
    """Built from outputs, or from published records, which have no samples.

    The dictionaries are keyed by source channel number.
    """

    def __init__(self, retention: RetentionConfig) -> None:
        self._retention = retention
        self._channels = ChannelMap()
        self.traces: Traces | None = None
        self.spectra: dict[int, Spectra] = {}
        self.order_maps: dict[int, OrderMap] = {}
        self.line_marks: dict[int, Timeline] = {}
        self.latest_update: Update | None = None
        """The latest update that has frames, or else the first."""
        self.latest_frame_records: dict[int, Frame] = {}
        self.events: deque[AnyRecord] = deque(maxlen=retention.event_count)
        self.order_changes: dict[int, deque[tuple[float, int]]] = {}
        """The start time and the value of each stable order."""
        self.diagnoses: dict[tuple[int, str], Diagnosis] = {}
        """The defects and propellers that hold, by channel and name."""
        self.summary: Summary | None = None
        self.detection_count = self.gap_count = self.clipping_count = 0
        self.lost_seconds = 0.0

    def add_output(self, output: Output) -> None:
        """Add the samples, frames and events of `output`."""
        block, update = output.block, output.update
        if block and update is not None:
            traces = self.traces or self._allocate_timelines(block, update)
            if len(update):
                traces.add_frames(update)
                self.latest_update = update
                if "shaft_orders" in update.columns:
                    self._add_shaft_orders(update)
                elif "amplitudes" in update.columns and self._retention.line_bin_count:
                    self._add_line_marks(update, traces)
            self.add_samples(block)
        for event in output.events:
            self.add_event(event)

    def _allocate_timelines(self, block: Block, update: Update) -> Traces:
        capacity, level_count = self._retention.column_count, self._retention.level_count
        step = _DEFAULT_COLUMN_SECONDS
        if block.length:
            duration = block.length / block.rate
            step /= 2 ** max(int(math.log2(step * capacity / duration)), 0)
            step = max(step, duration / 2 ** (level_count + 4))
        step = max(step, update.hop / block.rate)
        self._channels, self.latest_update = ChannelMap.create_from_block(block), update
        self.traces = Traces(step, len(self._channels), capacity, level_count)
        for channel in self._channels.numbers[: self._retention.spectrum_channel_count]:
            self.enable_spectra(channel)
        return self.traces

    def _add_shaft_orders(self, update: Update) -> None:
        for channel in self.spectra:
            column = self._channels.get_column(channel)
            self.order_maps.setdefault(channel, OrderMap()).add_frames(
                update.rpm[:, column], update.shaft_orders[:, column], update.amplitudes[:, column]
            )

    def _add_line_marks(self, update: Update, traces: Traces) -> None:
        bin_count = self._retention.line_bin_count
        for channel in self.spectra:
            if channel not in self.line_marks:
                self.line_marks[channel] = Timeline(
                    traces.step, bin_count, traces.capacity, traces.level_count
                )
            column = self._channels.get_column(channel)
            frames, lines = np.nonzero(update.amplitudes[:, column] > 0)
            bins = update.peaks_hz[frames, column, lines] * 2 / update.rate * bin_count
            rows = np.zeros((len(update), bin_count), np.uint8)
            rows[frames, np.minimum(bins.astype(int), bin_count - 1)] = 1
            self.line_marks[channel].add_rows(update.t - update.window / 2 / update.rate, rows)

    def enable_spectra(self, channel: int) -> None:
        """Compute the spectra of `channel` from the next block on, if the stream has samples."""
        traces, update = self.traces, self.latest_update
        if channel not in self.spectra and traces and update is not None:
            self.spectra[channel] = Spectra(
                update.rate, update.window, traces.step, traces.capacity, traces.level_count
            )

    def add_samples(self, block: Block) -> None:
        """Add the samples of `block` to the channels whose spectra are enabled."""
        for channel, spectra in self.spectra.items():
            column = self._channels.get_column(channel)
            spectra.add_samples(block.samples[:, column : column + 1], block.index)

    def add_state_record(self, record: State, status: StreamStatus, previous_time: float) -> None:
        """Extend the traces from `previous_time` to `record`, which `status` already includes."""
        if not record.scores:
            return
        if self.traces is None or status.channels.numbers != self._channels.numbers:
            self._channels, previous_time = status.channels, record.t
            step = max(4 * _DEFAULT_COLUMN_SECONDS, 16 / record.rate)
            self.traces = Traces(
                step, len(self._channels), self._retention.column_count, self._retention.level_count
            )
        for channel, order in status.orders.items():
            changes = self.order_changes.get(channel)
            if not changes or changes[-1][1] != order:
                self._append_order_change(channel, record.t, order)
        states = (status.channel_states.get(c, NO_FRAME) for c in self._channels.numbers)
        gap_ends = (event.end for event in self.events if isinstance(event, Gap))
        max_seconds = max(_MAX_STATE_RECORD_SECONDS, 2 * self.traces.step)
        start = min(max(previous_time, record.t - max_seconds, *gap_ends), record.t)
        rows = zip(record.orders, record.scores, states, strict=False)
        self.traces.add_interval(start, record.t, rows)

    def _append_order_change(self, channel: int, start: float, order: int) -> None:
        changes = self.order_changes.setdefault(channel, deque(maxlen=self._retention.event_count))
        changes.append((max(start, changes[-1][0]) if changes else start, order))

    def add_event(self, event: AnyRecord) -> None:
        """Log and count `event`. A detection replaces its alarm in the log."""
        match event:
            case Trend():  # would evict the events
                return
            case Summary():
                self.summary = event
                # An ended stream must not retain the arrays of a whole block.
                update = self.latest_update
                self.latest_update = update.copy_last_frame() if update else None
                return
            case OrderChange():
                self._append_order_change(event.channel or 0, event.t, event.order)
            case Detection():
                self.detection_count += 1
                for alarm in [e for e in self.events if isinstance(e, Alarm) and e.id == event.id]:
                    self.events.remove(alarm)
            case Defect() | Propeller():
                key = event.channel or 0, event.defect if isinstance(event, Defect) else ""
                self.diagnoses[key] = event
                if event.state == "lost":
                    del self.diagnoses[key]
            case Gap():
                self.gap_count += 1
                self.lost_seconds += event.end - event.start
            case Status(state=ChannelState.CLIPPED.label):
                self.clipping_count += 1
        self.events.append(event)
