"""Runs sources through one Tracker per stream into sinks, and shuts down without losing output."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from eefstream.errors import InputError, format_error
from eefstream.routing.resuming_router import ResumingRouter
from eefstream.routing.router import ExpectResolver, Router, TrackerFactory
from eefstream.state.source_store import SourceStore
from eefstream.state.writer import StreamKey
from eefstream.streams import Output, OutputBatches, OutputSource, Sink, Source

log = logging.getLogger(__name__)

ErrorHandler = Callable[[Exception], None]

_MAX_QUEUED_SAMPLES = 2**20  # per sink
_MIN_OUTPUT_SAMPLES = 4096  # charged for a smaller output, which bounds the number of outputs


class _SinkQueue:
    """The outputs that one sink has not consumed yet. Each batch awaits `wait_for_commit`."""

    def __init__(self, wait_for_commit: Callable[[], Awaitable[None]] | None = None) -> None:
        self._wait_for_commit = wait_for_commit
        self._outputs: list[Output] = []
        self._sample_count = 0
        self._is_closed = False
        self._changed = asyncio.Event()
        self.has_capacity = asyncio.Event()
        self.has_capacity.set()

    def put_output(self, output: Output, apply_backpressure: bool) -> None:
        self._outputs.append(output)
        sample_count = output.block.samples.size if output.block else 0
        self._sample_count += max(sample_count, _MIN_OUTPUT_SAMPLES)
        self._changed.set()
        if apply_backpressure and self._sample_count >= _MAX_QUEUED_SAMPLES:
            self.has_capacity.clear()

    @property
    def output_count(self) -> int:
        return len(self._outputs)

    def mark_closed(self) -> None:
        self._is_closed = True
        self._changed.set()

    async def read_batches(self) -> OutputBatches:
        while self._outputs or not self._is_closed:
            await self._changed.wait()
            self._changed.clear()
            while batch := self._outputs:
                self._outputs, self._sample_count = [], 0
                self.has_capacity.set()
                if self._wait_for_commit:
                    await self._wait_for_commit()
                yield batch


def log_error(error: Exception) -> None:
    """Log `error` as one line."""
    log.error("%s", format_error(error))


class Pipeline:
    """Tracks each stream with the tracker that `create_tracker` returns for its first block.

    If a source, sink or view raises `InputError` or `OSError`, the error goes to `report_error`,
    `failed` is set, and the others continue. Any other exception is raised at the end of `run`.
    Sources must end once `stop` is set; the blocks that they still yield are tracked.
    """

    def __init__(
        self,
        create_tracker: TrackerFactory,
        stop: asyncio.Event,
        report_error: ErrorHandler = log_error,
    ) -> None:
        self.stop = stop
        self.failed = False
        self.resolve_expect: ExpectResolver = lambda _: None
        self._create_tracker, self._report_error = create_tracker, report_error
        self.stores: Mapping[Any, SourceStore] = {}
        """The state of each source that has any. All share one session."""
        self._routers: list[tuple[Router, str | None]] = []  # each with its origin
        self._queues: list[_SinkQueue] = []
        self._active_sink_count = 0
        self._unexpected_errors: list[Exception] = []

    @property
    def queued_output_count(self) -> int:
        """The number of outputs that wait for the slowest sink or view."""
        return max((queue.output_count for queue in self._queues), default=0)

    def adopt_factories(self, other: "Pipeline") -> None:
        """Configure the streams that start from now on as `other` would."""
        self._create_tracker, self.resolve_expect = other._create_tracker, other.resolve_expect

    async def run(
        self,
        sources: Sequence[Source | OutputSource],
        sinks: Sequence[Sink],
        views: Sequence[Sink] = (),
    ) -> None:
        """Return when all `sources` have ended, and `sinks` and `views` have consumed every output.

        A view is a sink that stores nothing, such as a progress bar. The run stops when its last
        sink fails, and a failed view stops it only if there is no sink.
        """
        session = next((store.session for store in self.stores.values()), None)
        # An alarm is stored before it is sent, so that no id is sent twice after a kill.
        wait_for_commit = session.wait_for_commit if session else None
        sink_queues = [_SinkQueue(wait_for_commit) for _ in sinks]
        view_queues = [_SinkQueue() for _ in views]
        self._queues, self._active_sink_count = sink_queues + view_queues, len(sinks)
        async with asyncio.TaskGroup() as writers:
            sink_tasks = [
                writers.create_task(self._run_consumer(sink, queue, self._handle_sink_error))
                for sink, queue in zip(sinks, sink_queues, strict=True)
            ]
            for view, queue in zip(views, view_queues, strict=True):
                writers.create_task(self._run_consumer(view, queue, self._handle_view_error))
            if session:
                writers.create_task(session.write_batches(self._handle_accept_request))
            release_task = writers.create_task(self._release_backpressure_on_stop())
            async with asyncio.TaskGroup() as readers:
                for source in sources:
                    readers.create_task(self._read_source(source))
            release_task.cancel()
            for queue in self._queues:
                queue.mark_closed()
            if session:
                session.ignore_accept_requests()
                await asyncio.gather(*sink_tasks)  # their last deliveries leave the outbox
                session.request_close()
        if self._unexpected_errors:
            raise self._unexpected_errors[0]

    def accept_alarms(self, stream: str) -> None:
        """Accept the current state of `stream` as normal. The sinks receive its clears."""
        self._accept_alarms(stream, [router for router, _ in self._routers])

    def _handle_accept_request(self, key: StreamKey) -> int:
        routers = [router for router, origin in self._routers if origin == key.origin]
        return self._accept_alarms(key.name, routers)

    def _accept_alarms(self, stream: str, routers: list[Router]) -> int:
        """Return the number of alarms of `stream` that `routers` have cleared."""
        outputs = [output for router in routers for output in router.accept_alarms(stream)]
        for output in outputs:
            for queue in self._queues:
                queue.put_output(output, apply_backpressure=False)
        return sum(event.type == "clear" for output in outputs for event in output.events)

    async def _release_backpressure_on_stop(self) -> None:
        """During shutdown, a blocked sink must not delay the final events of the other sinks."""
        await self.stop.wait()
        for queue in self._queues:
            queue.has_capacity.set()

    async def _read_source(self, source: Source | OutputSource) -> None:
        arguments = (  # the factories are looked up at each call, because a reload replaces them
            lambda block: self._create_tracker(block),
            self._handle_error,
            self.stop,
            lambda name: self.resolve_expect(name),
        )
        store = self.stores.get(source)
        router = ResumingRouter(store, *arguments) if store else Router(*arguments)
        entry = router, store.scope.origin if store else None
        self._routers.append(entry)
        try:
            async with aclosing(source):
                for output in router.restore_streams():
                    await self._broadcast_output(output)
                async for item in source:
                    for output in [item] if isinstance(item, Output) else router.route_item(item):
                        await self._broadcast_output(output)
        except Exception as error:
            self._handle_error(error)
        self._routers.remove(entry)
        for output in router.end_streams():
            await self._broadcast_output(output)

    async def _broadcast_output(self, output: Output) -> None:
        for queue in self._queues:
            queue.put_output(output, apply_backpressure=not self.stop.is_set())
        for queue in self._queues:
            if not queue.has_capacity.is_set():
                await queue.has_capacity.wait()

    @staticmethod
    async def _run_consumer(consumer: Sink, queue: _SinkQueue, handle_error: ErrorHandler) -> None:
        batches = queue.read_batches()
        try:
            await consumer(batches)
        except Exception as error:
            handle_error(error)
        async for _ in batches:  # an undrained queue would block the sources
            pass

    def _handle_sink_error(self, error: Exception) -> None:
        if not isinstance(error, BrokenPipeError):  # the reader has exited, as `head` does
            self._handle_error(error)
        self._active_sink_count -= 1
        if not self._active_sink_count:
            self.stop.set()

    def _handle_view_error(self, error: Exception) -> None:
        if not self._active_sink_count:
            self.stop.set()
        if isinstance(error, BrokenPipeError):
            return
        self._record_error(error)
        if self._active_sink_count and not isinstance(error, InputError | OSError):
            # A live run may not end for days, so the deferred traceback is not enough.
            self._report_error(RuntimeError(f"the display failed, tracking continues: {error!r}"))

    def _handle_error(self, error: Exception) -> None:
        self._record_error(error)
        if not isinstance(error, InputError | OSError):
            self.stop.set()

    def _record_error(self, error: Exception) -> None:
        self.failed = True
        if isinstance(error, InputError | OSError):
            self._report_error(error)
        else:  # deferred until the remaining sinks have written their output
            self._unexpected_errors.append(error)
