"""A view that keeps the current metric values of a pipeline."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from inspect import unwrap
from typing import Protocol, runtime_checkable

import msgspec

from eefstream.metrics.snapshots import TrackerSnapshot
from eefstream.metrics.stream_recorder import StreamRecorder
from eefstream.pipeline import Pipeline
from eefstream.records import Gap
from eefstream.sinks.writer import StreamWriter
from eefstream.states import ConnectionState
from eefstream.streams import Output, OutputBatches, Sink, SourceScope

_RESTORE_SECONDS = 0.1  # the outputs of restored streams arrive first
_POLL_SECONDS = 1.0


@runtime_checkable
class QueueingSink(Protocol):
    """A sink with a delivery queue. `display_name` contains no secret."""

    display_name: str
    queued_count: int
    dropped_count: int


class MetricsRecorder(StreamWriter[StreamRecorder]):
    """Records the outputs of `pipeline`, and polls its `sinks` and the `scopes` of its sources.

    `on_ready` is called with the recorder once it has received the restored streams.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        sinks: Sequence[Sink],
        scopes: Collection[SourceScope],
        on_ready: Callable[["MetricsRecorder"], None],
    ) -> None:
        self._pipeline, self._scopes, self._on_ready = pipeline, scopes, on_ready
        self._sinks = [sink for sink in map(unwrap, sinks) if isinstance(sink, QueueingSink)]
        self._streams: dict[str, StreamRecorder] = {}
        self._totals = TrackerSnapshot()

    async def __call__(self, batches: OutputBatches) -> None:
        """Poll the queues while `batches` are recorded."""
        poll_task = asyncio.create_task(self._poll_queues())
        try:
            await super().__call__(batches)
        finally:
            poll_task.cancel()

    def start_stream(self, output: Output) -> StreamRecorder:
        """Add the stream of `output`."""
        stream = self._streams[output.stream] = StreamRecorder(output.stream)
        return stream

    def write_output(self, state: StreamRecorder, output: Output) -> None:
        """Apply `output` to the stream `state` and to the totals."""
        if self._pipeline.stop.is_set():  # the last values are served during a reload's restart
            return
        state.add_output(output, time.monotonic())
        if output.block:
            self._totals.sample_count += len(output.block.samples)
        for event in output.events:
            if isinstance(event, Gap) and event.channel is None:
                lost_count = round((event.end - event.start) * state.status.rate)
                self._totals.lost_sample_count += lost_count

    def end_stream(self, state: StreamRecorder) -> None:
        """Remove the stream `state`."""
        if not self._pipeline.stop.is_set():
            del self._streams[state.status.stream]

    def create_snapshot(self) -> TrackerSnapshot:
        """Return the current values. Any thread may call this."""
        now, streams = time.monotonic(), list(self._streams.values())
        lags = [stream.lag.lag_seconds for stream in streams if not stream.status.is_interrupted]
        return msgspec.structs.replace(
            self._totals,
            streams=[
                stream.create_snapshot(now)
                for stream in streams
                if stream.status.connection_state is not ConnectionState.CONNECTED  # a topic filter
            ],
            lag_seconds=max(lags, default=0.0),
        )

    async def _poll_queues(self) -> None:
        await asyncio.sleep(_RESTORE_SECONDS)
        self._read_queues()
        self._on_ready(self)
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            self._read_queues()

    def _read_queues(self) -> None:
        totals, sources = self._totals, [scope.get_statistics() for scope in self._scopes]
        # A row that waits for its stream's rate can be counted and used later.
        bad_count = sum(source.bad_message_count for source in sources)
        totals.bad_message_count = max(totals.bad_message_count, bad_count)
        totals.input_queue_bytes = sum(source.queued_bytes for source in sources)
        totals.queued_output_count = self._pipeline.queued_output_count
        queued_counts, dropped_counts = Counter[str](), Counter[str]()
        for sink in self._sinks:  # redacted names need not be unique
            queued_counts[sink.display_name] += sink.queued_count
            dropped_counts[sink.display_name] += sink.dropped_count
        totals.queued_counts, totals.dropped_counts = dict(queued_counts), dict(dropped_counts)
