"""Dispatches the blocks and state changes of one source to a `TrackedStream` per stream."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from eefstream.errors import InputError
from eefstream.routing.tracked_stream import TrackedStream
from eefstream.states import ConnectionState
from eefstream.streams import (
    Block,
    Heartbeat,
    Output,
    StreamStateChange,
)

if TYPE_CHECKING:
    from eefstream.tracking.tracker import Tracker

TrackerFactory = Callable[[Block], "Tracker"]
ExpectResolver = Callable[[str], float | None]  # from a stream's name to its `expect` in seconds

log = logging.getLogger(__name__)

_MIN_TESTED_SHARE = 0.5
_MAX_UNTESTED_WARNINGS = 5  # for each source


class Router:
    """Converts one source's blocks and state changes to outputs.

    `create_tracker` is called with each stream's first block. If a stream cannot be tracked but
    has siblings, its error goes to `report_error` once and its blocks are discarded. `stop`
    is set when the run is asked to stop. `resolve_expect` is called once for each stream.
    """

    def __init__(
        self,
        create_tracker: TrackerFactory,
        report_error: Callable[[Exception], None],
        stop: asyncio.Event,
        resolve_expect: ExpectResolver = lambda _: None,
    ) -> None:
        self._resolve_expect = resolve_expect
        self._tracker_factory, self._report_error = create_tracker, report_error
        self._streams: dict[str, TrackedStream] = {}
        self._stop, self._untested_count = stop, 0

    def route_item(self, item: Block | StreamStateChange) -> Iterator[Output]:
        """Yield the outputs that `item` produces."""
        if isinstance(item, Heartbeat):
            yield from self._check_presence(item)
            return
        name = item.stream
        stream = self._streams.get(name) or self._add_stream(name)
        if isinstance(item, StreamStateChange):
            if item.state is ConnectionState.ENDED:
                yield from self._end_stream(self._streams.pop(name), item)
                if not self._stop.is_set() or stream.is_live:  # else the user cut a file short
                    self._warn_if_untested(stream)
            else:
                yield from stream.report_interruption(item.state)
        elif not stream.is_rejected:
            try:
                yield from self._track_block(stream, item)
            except InputError as error:
                if not item.has_sibling_streams:
                    raise
                self._streams[name].is_rejected = True
                self._report_error(InputError(f"{name} is not tracked: {error}"))

    def end_streams(self) -> Iterator[Output]:
        """Yield the final output of each stream that is still open."""
        for name in list(self._streams):
            yield from self.route_item(StreamStateChange(name, ConnectionState.ENDED))

    def restore_streams(self) -> Iterator[Output]:
        """Yield the state of each stream that an earlier run has saved. This class saves none."""
        return iter(())

    def accept_alarms(self, name: str) -> Iterator[Output]:
        """Yield a `clear` for each active alarm of the stream `name`, if this router has it."""
        if stream := self._streams.get(name):
            yield from stream.accept_alarms()

    def _create_tracker(self, block: Block) -> "Tracker":
        return self._tracker_factory(block)

    def _track_block(self, stream: TrackedStream, block: Block) -> Iterator[Output]:
        return stream.track_block(block, self._prepare_tracker(stream, block))

    def _end_stream(self, stream: TrackedStream, change: StreamStateChange) -> Iterator[Output]:
        return stream.end_stream(change)

    def _add_stream(self, name: str) -> TrackedStream:
        self._streams[name] = TrackedStream(name, self._resolve_expect(name))
        return self._streams[name]

    def _prepare_tracker(self, stream: TrackedStream, block: Block) -> "Tracker":
        """Return the tracker for `block`: a new one if the first burst needs a shorter window."""
        tracker = stream.tracker or self._create_tracker(block)
        if stream.first_burst.is_decided:
            return tracker
        if burst := stream.first_burst.add_block(block, tracker.window):
            try:
                tracker = self._create_tracker(burst[0])
            except InputError:  # the model or the background needs the longer window
                return tracker
            stream.burst_length = burst[0].burst_length
            for earlier in burst:  # their events have been emitted
                tracker.push(earlier.samples, earlier.index)
        return tracker

    def _check_presence(self, heartbeat: Heartbeat) -> Iterator[Output]:
        if heartbeat.is_reconnected:
            for name in heartbeat.named_streams:
                if self._resolve_expect(name):
                    stream = self._streams.get(name) or self._add_stream(name)
                    stream.presence.is_awaited = not stream.tracker
        heartbeat.retained_streams.clear()
        for name, stream in list(self._streams.items()):
            presence, is_received = stream.presence, name in heartbeat.received_streams
            if presence.is_awaited and name not in heartbeat.named_streams:
                yield from stream.end_wait()
            if not (stream.tracker or presence.is_awaited or presence.has_received or is_received):
                continue  # the name of a topic filter, or of several streams
            yield from stream.check_presence(heartbeat)
            if stream.is_expected:
                heartbeat.retained_streams.add(name)
            elif presence.is_absent and not presence.has_received:  # the source cannot end it
                change = StreamStateChange(name, ConnectionState.ENDED)
                yield from self._end_stream(self._streams.pop(name), change)

    def _warn_if_untested(self, stream: TrackedStream) -> None:
        coverage = stream.tracker and stream.tracker.measure_coverage()
        if not coverage or coverage.tested_share >= _MIN_TESTED_SHARE:
            return
        self._untested_count += 1
        if self._untested_count <= _MAX_UNTESTED_WARNINGS:
            percent = round(100 * coverage.tested_share)
            log.warning("%s: %d %% of it was tested: %s", stream.name, percent, coverage.cause)
        elif self._untested_count == _MAX_UNTESTED_WARNINGS + 1:
            log.warning("further streams were hardly tested: see tested_share in their summaries")
