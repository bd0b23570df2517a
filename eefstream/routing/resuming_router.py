"""A router that saves its streams in a state directory, and resumes them from there."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from eefstream.errors import InputError
from eefstream.routing.router import Router
from eefstream.routing.tracked_stream import TrackedStream
from eefstream.settings import Settings
from eefstream.state.resumption import BlockAligner, StreamCheckpoint
from eefstream.state.source_store import SourceStore
from eefstream.streams import Block, Output, StreamStateChange, format_iso_time

if TYPE_CHECKING:
    from eefstream.tracking.tracker import Tracker

log = logging.getLogger(__name__)

_ALARM_TYPES = frozenset({"alarm", "detection", "clear"})
_SOURCE_END_SECONDS = 5.0  # a stream that ends this shortly before its source was ended by it
_MAX_RESET_WARNINGS = 20


class ResumingRouter(Router):
    """Keeps the records and checkpoints of one source in `store`. See `Router` for `arguments`."""

    def __init__(self, store: SourceStore, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._store, self._session = store, store.session
        self._aligners: dict[str, BlockAligner | None] = {}  # of the streams that have a block
        self._alarm_counts: dict[str, int] = {}  # from which a new tracker continues
        self._tracker_settings: dict[str, Settings] = {}  # that each tracker was created with
        self._recent_ends: deque[tuple[float, str]] = deque()  # by time.monotonic
        self._is_source_ended = False
        self._reset_count = 0
        if store.scope.can_resume and store.scope.band_lookups is not None:
            store.scope.band_lookups.append(self._find_envelope_band)

    def _find_envelope_band(self, name: str) -> tuple[float, float] | None:
        stream = self._streams.get(name)
        checkpoint = (stream and stream.export_checkpoint()) or self._store.load_checkpoint(name)
        return checkpoint.template.envelope_band if checkpoint else None

    def restore_streams(self) -> Iterator[Output]:
        """Restore the streams that were running when the last run stopped, and yield each state."""
        if not self._store.scope.can_resume:
            return
        for name in self._store.list_expected_streams():
            yield from self._restore_idle_stream(name)

    def route_item(self, item: Block | StreamStateChange) -> Iterator[Output]:
        """Yield the outputs that `item` produces, and save them."""
        return self._save_outputs(super().route_item(item))

    def accept_alarms(self, name: str) -> Iterator[Output]:
        """Yield and save a `clear` for each active alarm of the stream `name`."""
        if name not in self._streams and self._store.can_resume_stream(name):
            yield from self._restore_idle_stream(name)
        yield from self._save_outputs(super().accept_alarms(name))

    def end_streams(self) -> Iterator[Output]:
        """Suspend each stream that is still open, and yield its final output."""
        self._is_source_ended = True
        if not self._stop.is_set():  # the duration has elapsed, or the source has failed
            self._discard_old_ends()
            keys = {self._store.get_key(name) for _, name in self._recent_ends}
            self._session.batch.reopened |= keys
        return super().end_streams()

    def _save_outputs(self, outputs: Iterator[Output]) -> Iterator[Output]:
        for output in outputs:
            if output.events:
                self._store.save_records(output.stream, output.events)
                if any(event.type in _ALARM_TYPES for event in output.events):
                    # In one transaction, so that a kill can neither lose an alarm nor reuse an id.
                    self._save_checkpoint(output.stream)
                    self._session.request_commit()
            yield output

    def _save_checkpoint(self, name: str) -> None:
        if self._store.scope.can_resume and (stream := self._streams.get(name)):
            self._save_stream(stream, can_end=False)

    def _save_stream(self, stream: TrackedStream, can_end: bool) -> None:
        """With `can_end`, the next run expects `stream` only if it is in alarm."""
        if checkpoint := stream.export_checkpoint():
            checkpoint.transforms = self._tracker_settings[stream.name].input.transform
            self._store.save_checkpoint(stream.name, checkpoint, can_end and not checkpoint.alarms)

    def _track_block(self, stream: TrackedStream, block: Block) -> Iterator[Output]:
        name = stream.name
        if not self._store.scope.can_resume:
            yield from super()._track_block(stream, block)
            return
        if name not in self._aligners:
            yield from self._start_stream(stream, block)
            stream = self._streams[name]
        if aligner := self._aligners[name]:
            block = aligner.align_block(block)
        yield from super()._track_block(stream, block)
        self._session.schedule.mark_changed(self._store.get_key(name))

    def _start_stream(self, stream: TrackedStream, block: Block) -> Iterator[Output]:
        """Prepare `stream` for `block`, the first one since its source has started it."""
        name = stream.name
        if stream.tracker and self._tracker_settings[name] != self._store.resolve_settings(name):
            self._save_stream(stream, can_end=False)  # it was restored before a reload
            stream = self._add_stream(name)
        checkpoint = stream.export_checkpoint() or self._store.load_checkpoint(name)
        if checkpoint is None:
            self._alarm_counts[name] = self._store.find_last_alarm_id(name)
        elif change := checkpoint.find_layout_change(block):
            self._log_reset(name, f"{change}: its background is reset, and its alarms are cleared")
            self._alarm_counts[name] = checkpoint.alarm_count
            self._add_stream(name)
            if clears := checkpoint.build_clears(format_iso_time(time.time(), 0.0)):
                yield Output(name, clears)
        elif not stream.tracker:
            yield self._restore_stream(stream, checkpoint)
        self._aligners[name] = BlockAligner(checkpoint, block) if checkpoint else None
        save_checkpoint = partial(self._save_checkpoint, name)
        key = self._store.get_key(name)
        self._session.schedule.add_stream(key, block.samples.shape[1], save_checkpoint)
        self._session.batch.reopened.add(key)

    def _restore_idle_stream(self, name: str) -> Iterator[Output]:
        if checkpoint := self._store.load_checkpoint(name):
            try:
                yield self._restore_stream(self._add_stream(name), checkpoint)
            except InputError as error:  # the settings may suit the stream's next block
                del self._streams[name]
                self._log_reset(name, f"it is not restored before its next sample: {error}")

    def _restore_stream(self, stream: TrackedStream, checkpoint: StreamCheckpoint) -> Output:
        tracker = self._create_tracker(checkpoint.template)
        is_same_signal = (
            checkpoint.transforms == self._tracker_settings[stream.name].input.transform
        )
        changes = () if is_same_signal else ("transform",)
        for note in tracker.restore_checkpoint(checkpoint.tracker, changes):
            self._log_reset(stream.name, note)
        return stream.restore_checkpoint(checkpoint, tracker)

    def _create_tracker(self, block: Block) -> "Tracker":
        tracker = super()._create_tracker(block)
        self._tracker_settings[block.stream] = self._store.resolve_settings(block.stream)
        tracker.set_alarm_count(self._alarm_counts.get(block.stream, 0))
        return tracker

    def _end_stream(self, stream: TrackedStream, change: StreamStateChange) -> Iterator[Output]:
        if not self._store.scope.can_resume:
            yield from super()._end_stream(stream, change)
            return
        name = stream.name
        self._alarm_counts.pop(name, None)
        self._session.schedule.remove_stream(self._store.get_key(name))
        if aligner := self._aligners.pop(name, None):
            end_index = aligner.align_index(change.samples)
            change = StreamStateChange(name, change.state, end_index, change.bad_messages)
        outputs = list(stream.end_stream(change, keep_alarms=True))
        self._save_stream(stream, can_end=not (self._is_source_ended or self._stop.is_set()))
        if self._tracker_settings.pop(name, None):
            self._discard_old_ends()
            self._recent_ends.append((time.monotonic(), name))
        yield from outputs

    def _discard_old_ends(self) -> None:
        oldest_time = time.monotonic() - _SOURCE_END_SECONDS
        while self._recent_ends and self._recent_ends[0][0] < oldest_time:
            self._recent_ends.popleft()

    def _log_reset(self, name: str, message: str) -> None:
        self._reset_count += 1
        if self._reset_count <= _MAX_RESET_WARNINGS:
            log.warning("%s: %s", name, message)
        elif self._reset_count == _MAX_RESET_WARNINGS + 1:
            log.warning("further streams were reset in part, and are not listed")
