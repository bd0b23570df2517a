"""Replays a recording in real time. This waits on a clock, so it wraps a whole source."""

import asyncio
import heapq
import itertools
from collections import deque
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from eefstream.states import ConnectionState
from eefstream.streams import Block, Source, StreamStateChange

_BLOCKS_PER_SECOND = 50
_MAX_BLOCK_VALUES = 2**16  # over all channels
# A file can store its streams one after another. This holds a day of 3 channels at 100 Hz.
_MAX_LOOKAHEAD_VALUES = 2**25

_Item = Block | StreamStateChange


@dataclass
class _StreamQueue:
    """The buffered items of one stream. Times are seconds on the recording's clock."""

    origin: float  # the time of index 0
    time: float  # the end of the last block that was removed
    has_started: bool = False
    items: deque[_Item] = field(default_factory=deque)


def _get_origin(item: _Item) -> float:
    return (item.epoch or 0.0) if isinstance(item, Block) and item.has_sibling_streams else 0.0


class _Schedule:
    """Merges the items of all streams by time, in blocks short enough for replay at `speed`."""

    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._queues: dict[str, _StreamQueue] = {}
        self._heap: list[tuple[float, int, str]] = []  # the first item of each non-empty queue
        self._sequence_numbers = itertools.count()
        self.value_count = 0

    def __bool__(self) -> bool:
        return bool(self._heap)

    def has_stream(self, stream: str) -> bool:
        return stream in self._queues

    def add_item(self, item: _Item) -> None:
        if item.stream not in self._queues:
            origin = _get_origin(item)
            self._queues[item.stream] = _StreamQueue(origin, time=origin)
        queue = self._queues[item.stream]
        queue.items.append(item)
        if isinstance(item, Block):
            self.value_count += item.samples.size
        if len(queue.items) == 1:
            self._schedule_first_item(queue)

    def find_start_time(self) -> float | None:
        """Return the earliest origin if no stream with items has started, or else None."""
        if self._queues[self._heap[0][2]].has_started:
            return None
        queues = [self._queues[stream] for _, _, stream in self._heap]
        if any(queue.has_started for queue in queues):
            return None
        return min(queue.origin for queue in queues)

    def pop_item(self) -> tuple[float, _Item]:
        """Remove the earliest item, and return it with the time at which it is due."""
        due_time, _, stream = heapq.heappop(self._heap)
        queue = self._queues[stream]
        item, queue.time, queue.has_started = queue.items.popleft(), due_time, True
        if isinstance(item, Block):
            row_count = self._count_rows(item)
            if row_count < len(item.samples):
                queue.items.appendleft(item.slice_samples(row_count, len(item.samples)))
            item = item.slice_samples(0, row_count)
            self.value_count -= item.samples.size
        elif item.state is ConnectionState.ENDED:
            queue.origin = due_time  # the index restarts
        if queue.items:
            self._schedule_first_item(queue)
        return due_time, item

    def _count_rows(self, block: Block) -> int:
        row_count = round(block.rate * self._speed / _BLOCKS_PER_SECOND)
        max_rows = _MAX_BLOCK_VALUES // block.samples.shape[1]
        return min(max(1, min(row_count, max_rows)), len(block.samples))

    def _schedule_first_item(self, queue: _StreamQueue) -> None:
        item, due_time = queue.items[0], queue.time
        if isinstance(item, Block):
            due_time = queue.origin + (item.index + self._count_rows(item)) / item.rate
        heapq.heappush(self._heap, (due_time, next(self._sequence_numbers), item.stream))


async def pace_source(source: Source, stop: asyncio.Event, speed: float = 1.0) -> Source:
    """Yield each sample of `source` at its recording time divided by `speed`, until `stop`.

    The streams of one source are replayed together, aligned by their epochs.
    """
    loop, schedule = asyncio.get_running_loop(), _Schedule(speed)
    lookahead_values, is_exhausted = 0, False
    read_error: Exception | None = None
    loop_origin = recording_origin = 0.0
    async with aclosing(source):
        while True:
            while not is_exhausted and (not schedule or schedule.value_count < lookahead_values):
                try:
                    item = await anext(source)
                except StopAsyncIteration:
                    is_exhausted = True
                except Exception as error:  # raised after the items that precede it
                    is_exhausted, read_error = True, error
                else:
                    if isinstance(item, Block) and item.has_sibling_streams:
                        lookahead_values = _MAX_LOOKAHEAD_VALUES
                    if isinstance(item, Block) or schedule.has_stream(item.stream):
                        schedule.add_item(item)
                    else:
                        yield item
            if not schedule:
                break
            if (start_time := schedule.find_start_time()) is not None:  # skips time between streams
                loop_origin, recording_origin = loop.time(), start_time
            due_time, item = schedule.pop_item()
            deadline = loop_origin + (due_time - recording_origin) / speed
            await _wait_for_stop(stop, deadline - loop.time())
            if stop.is_set():
                return
            yield item
    if read_error:
        raise read_error


async def _wait_for_stop(stop: asyncio.Event, timeout_seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(max(timeout_seconds, 0.0)):
            await stop.wait()
