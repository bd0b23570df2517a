"""Runs one stream's tracker, and adds the source's clock and channel labels to its records."""

import math
import time
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from eefstream.presence.first_burst import FirstBurst
from eefstream.presence.stream_presence import StreamPresence
from eefstream.records import Alarm, Detection, Event, Status, Summary, Trend
from eefstream.state.resumption import StreamCheckpoint
from eefstream.states import ConnectionState, get_worst_state
from eefstream.stream_clock import StreamClock
from eefstream.streams import (
    Block,
    Heartbeat,
    Output,
    SourceFile,
    StreamStateChange,
    format_iso_time,
)

if TYPE_CHECKING:
    from eefstream.tracking.tracker import Tracker

_MAX_UPDATE_CELLS = 2**19  # frames x channels x orders in one update, which bounds its memory


class TrackedStream:
    """One stream's tracker, and the source metadata that its records need."""

    def __init__(self, name: str, expect_seconds: float | None) -> None:
        self.name, self.presence = name, StreamPresence(name, expect_seconds)
        self.first_burst = FirstBurst()
        self.tracker: Tracker | None = None
        self.is_rejected = False
        self.burst_length = 0
        """The `Block.burst_length` that the tracker was created with."""
        self._source_block: Block | None = None  # the latest, with all its columns
        self._arrival_time = self._outage_seconds = 0.0
        self._is_interrupted = False
        self._clock = StreamClock()
        self._files: list[SourceFile] = []
        self._last_block: Block | None = None
        self._channel_numbers: tuple[int, ...] = ()
        self._channel_names: tuple[str, ...] = ()
        self._units: tuple[str, ...] = ()

    @property
    def is_live(self) -> bool:
        """Whether the samples arrive even when they are not read."""
        return bool(self._last_block and self._last_block.live)

    def track_block(self, block: Block, tracker: "Tracker") -> Iterator[Output]:
        """Push `block` to `tracker`, which becomes the stream's, and yield the outputs."""
        self.tracker = tracker
        self._arrival_time, self._outage_seconds = time.time(), 0.0
        if block.epoch != self._clock.epoch and block.epoch is not None:
            self._clock.set_epoch(block.index / block.rate, block.epoch)
        if block.file and (not self._files or block.file.path != self._files[-1].path):
            self._files.append(block.file)
        self.presence.holds_values, self.presence.is_stall_deferred = block.holds_values, False
        if block.live:  # a file's pauses are gaps
            self.presence.bursts.add_block(block, tracker.index)
        if self.presence.is_awaited or self.presence.unstarted_alarm:
            yield from self.end_wait()
        if self._is_interrupted:
            self._is_interrupted = False
            yield self._build_status(get_worst_state(tracker.states), block.index)
        sample_count, channel_count = block.samples.shape
        max_frame_count = max(1, _MAX_UPDATE_CELLS // (channel_count * (tracker.max_order + 1)))
        chunk_length = max_frame_count * tracker.hop
        for start in range(0, sample_count, chunk_length):
            chunk = block.slice_samples(start, chunk_length)
            update = tracker.push(chunk.samples, chunk.index)
            chunk = self._set_last_block(chunk, tracker)
            yield Output(self.name, self._annotate_events(update.events), chunk, update)
        if block.records:
            t = block.end / block.rate
            records = [msgspec.structs.replace(r, stream=self.name, t=t) for r in block.records]
            yield Output(self.name, self._annotate_events(records))

    def _set_last_block(self, block: Block, tracker: "Tracker") -> Block:
        """Take the channel labels from `block`, and return its tracked columns."""
        self._source_block = block
        if tracker.rpm_channel is not None:
            block = block.drop_channel(tracker.rpm_channel)
        self._channel_numbers, self._channel_names = block.channel_numbers, block.names
        self._units, self._last_block = block.units, block
        return block

    def accept_alarms(self) -> Iterator[Output]:
        """Yield a `clear` for each active alarm."""
        if self.presence.unstarted_alarm:
            yield self._build_unstarted_output(self.presence.close_unstarted_alarm("accepted"))
        if self.tracker and (events := self.tracker.accept_alarms().events):
            yield Output(self.name, self._annotate_events(events))

    def export_checkpoint(self) -> StreamCheckpoint | None:
        """Return the stream's state, valid until its next block, or None if it has no samples."""
        tracker, block = self.tracker, self._source_block
        if tracker is None or block is None:
            return None
        alarms = tracker.active_alarms
        times = {tracker.index / tracker.rate, *(t for a in alarms for t in (a.start, a.t))}
        epochs = [(t, self._clock.get_epoch(t)) for t in sorted(times)]
        return StreamCheckpoint(
            template=replace(
                block,
                index=tracker.index,
                samples=block.samples[:0],
                burst_length=self.burst_length,
                file=None,
                records=(),
            ),
            arrival_time=self._arrival_time,
            tracker=tracker.export_checkpoint(),
            alarm_count=tracker.alarm_count,
            alarms=self._annotate_alarms(alarms),
            epochs=[(t, epoch) for t, epoch in epochs if epoch is not None],
            presence=self.presence.export_state(),
            has_final_window=self.first_burst.is_decided or tracker.alarm_count > 0,
        )

    def restore_checkpoint(self, checkpoint: StreamCheckpoint, tracker: "Tracker") -> Output:
        """Continue from `checkpoint` with its restored `tracker`. Return the stream's state."""
        template = checkpoint.template
        self.tracker, self.burst_length = tracker, template.burst_length
        self._arrival_time = checkpoint.arrival_time
        self._outage_seconds = max(time.time() - checkpoint.arrival_time, 0.0)
        for seconds, epoch in checkpoint.epochs:
            self._clock.set_epoch(seconds, epoch)
        if checkpoint.presence:
            self.presence.restore_state(checkpoint.presence)
        self.first_burst.is_decided = checkpoint.has_final_window
        block, update = self._set_last_block(template, tracker), tracker.report_states()
        output = Output(self.name, self._annotate_events(update.events), block, update)
        output.restored_alarms = self._annotate_alarms(tracker.active_alarms)
        return output

    def _annotate_alarms(self, alarms: list[Alarm]) -> list[Alarm]:
        return [event for event in map(self._annotate_event, alarms) if isinstance(event, Alarm)]

    def report_interruption(self, state: ConnectionState) -> Iterator[Output]:
        """Yield a status with `state`, unless it is a usual pause between bursts."""
        presence = self.presence
        presence.is_stall_deferred = state is ConnectionState.STALLED and presence.is_usual_pause
        if not presence.is_stall_deferred:
            self._is_interrupted = True
            yield self._build_status(state)

    @property
    def is_expected(self) -> bool:
        """Whether the stream's silence is, or will become, an alarm that is on."""
        if not self.presence.is_absent:
            return self.presence.timeout_seconds < math.inf
        alarms = self.tracker.active_alarms if self.tracker else [self.presence.unstarted_alarm]
        return any(alarm and alarm.kind == "absent" for alarm in alarms)

    def check_presence(self, heartbeat: Heartbeat) -> Iterator[Output]:
        """Yield the stall or the absence that starts with `heartbeat`."""
        presence = self.presence
        is_new_absence = presence.add_heartbeat(heartbeat) and not self.is_rejected
        if presence.is_stall_deferred:
            yield from self.report_interruption(ConnectionState.STALLED)
        if is_new_absence and self.tracker:
            events = self.tracker.report_absence(
                presence.silent_seconds + self._outage_seconds
            ).events
            yield Output(self.name, self._annotate_events(events))
        elif is_new_absence and not presence.unstarted_alarm:
            yield self._build_unstarted_output([presence.open_unstarted_alarm()])

    def end_wait(self) -> Iterator[Output]:
        """Stop waiting for the first sample, and end the alarm for its absence."""
        self.presence.is_awaited = False
        if self.presence.unstarted_alarm:
            yield self._build_unstarted_output(self.presence.close_unstarted_alarm("recovered"))

    def _build_unstarted_output(self, events: list[Event]) -> Output:
        now = format_iso_time(time.time(), 0.0)
        return Output(self.name, [msgspec.structs.replace(event, time=now) for event in events])

    def end_stream(self, change: StreamStateChange, keep_alarms: bool = False) -> Iterator[Output]:
        """Yield the last outputs. With `keep_alarms`, open events are not cut short."""
        if self.presence.unstarted_alarm:
            yield self._build_unstarted_output(self.presence.close_unstarted_alarm(None))
        tracker, block = self.tracker, self._last_block
        if tracker is None or block is None or not tracker.channels:
            summary = Summary(0.0, 0, 0, 0, change.samples, change.bad_messages, stream=self.name)
            yield Output(self.name, [summary] if change.samples or change.bad_messages else [])
            return
        # An empty block at the final index counts the samples lost at the end as a gap.
        update = tracker.push(np.empty((0, tracker.channels)), change.samples)
        update = update.concatenate_update(tracker.close(keep_alarms))
        events = self._annotate_events(update.events)
        if len(update):  # frames that waited for the samples after a gap
            yield Output(self.name, events, block.slice_samples(len(block.samples), 0), update)
            events = []
        summary = self.presence.bursts.correct_summary(tracker.summary(change.bad_messages))
        if block.envelope_band:
            summary = msgspec.structs.replace(summary, envelope_hz=list(block.envelope_band))
        yield Output(self.name, [*events, summary])

    def _build_status(self, state: str, index: int = 0) -> Output:
        t = max(index, self.tracker.index) / self.tracker.rate if self.tracker else 0.0
        return Output(self.name, self._annotate_events([Status(t, state, stream=self.name)]))

    def _find_file(self, seconds: float) -> SourceFile:
        index = bisect_right(self._files, seconds, key=attrgetter("start_seconds"))
        return self._files[max(index - 1, 0)]

    def _annotate_events(self, events: list[Event]) -> list[Event]:
        if events and self.tracker:
            events = self.presence.bursts.remove_pauses(events, self.tracker.rate)
        return [self._annotate_event(event) for event in events]

    def _annotate_event(self, event: Event) -> Event:
        """Return `event` with its ISO time, its file, and source channels for column indices."""
        epoch = self._clock.get_epoch(event.timestamp)
        changes: dict[str, Any] = {"time": format_iso_time(epoch, event.timestamp)}
        columns = [] if event.channel is None else [event.channel]
        if self._channel_numbers and columns:
            changes["channel"] = self._channel_numbers[columns[0]]
        if isinstance(event, Detection):
            columns = event.channels
            if self._files:
                file = self._find_file(event.start)
                changes["file"] = file.path
                changes["file_offset"] = round(event.start - file.start_seconds, 9)
            if self._channel_numbers:
                changes["channels"] = [self._channel_numbers[column] for column in columns]
        if isinstance(event, Alarm | Detection | Trend) and self._units:
            # A detection does not name the channel of its measurements, so all must share a unit.
            units = {self._units[column] for column in columns}
            changes["unit"] = (units.pop() or None) if len(units) == 1 else None
        if isinstance(event, Alarm | Detection) and columns and any(self._channel_names):
            changes["channel_names"] = [self._channel_names[column] for column in columns]
        if isinstance(event, Trend) and self._channel_names:
            changes["channel_name"] = self._channel_names[columns[0]] or None
        return msgspec.structs.replace(event, **changes)
