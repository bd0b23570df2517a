"""A bounded queue between a live source and its trackers. Dropped blocks become gaps."""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable
from dataclasses import replace

import numpy as np

from eefstream.states import ConnectionState
from eefstream.streams import Block, Source, StreamStateChange

MAX_QUEUE_BYTES = 2**25
_ITEM_OVERHEAD_BYTES = 512
_TICK_SECONDS = 0.125
_MAX_EPOCH_CHANGE_SECONDS = 0.01  # joined blocks share an epoch, so a clock step separates them
# Time slices. Reading has priority, because messages that a broker drops are not counted until
# a later message reveals the gap.
_READ_SLICE_SECONDS, _TRACK_SLICE_SECONDS = 0.02, 0.005

_Item = Block | StreamStateChange


class BlockQueue:
    """One FIFO queue for each stream. Contiguous blocks are concatenated when they are read."""

    def __init__(self) -> None:
        self._items_by_stream: OrderedDict[str, deque[_Item]] = OrderedDict()
        self._byte_count = self._put_count = 0
        self._wakeup = asyncio.Event()

    @property
    def byte_count(self) -> int:
        """The estimated size of the queued items."""
        return self._byte_count

    def put_item(self, item: _Item) -> None:
        """Append `item`. An overflow keeps each stream's ends, and its last item if a state."""
        self._byte_count += _estimate_bytes(item)
        self._put_count += 1
        if (items := self._items_by_stream.get(item.stream)) is None:
            items = self._items_by_stream[item.stream] = deque()
        items.append(item)
        self._wakeup.set()
        for _ in range(len(self._items_by_stream)):
            if self._byte_count <= MAX_QUEUE_BYTES:
                break
            self._drop_oldest_blocks()

    async def drain_items(
        self,
        producer: Awaitable[None],
        on_tick: Callable[[float], None],
        on_finish: Callable[[], None],
        stop: asyncio.Event,
    ) -> Source:
        """Yield items until `producer` ends or `stop` is set, then the remaining items.

        `on_tick` is called periodically with the monotonic time, and `on_finish` once before the
        remaining items. An exception from `producer` or `on_tick` is raised after those items.
        """
        jobs = producer, stop.wait(), _run_ticker(on_tick)
        tasks = [asyncio.ensure_future(job) for job in jobs]
        for task in tasks:
            task.add_done_callback(lambda _: self._wakeup.set())
        try:
            while not any(task.done() for task in tasks):
                await self._wakeup.wait()
                await self._yield_to_producer()
                deadline = time.monotonic() + _TRACK_SLICE_SECONDS
                while self._items_by_stream and time.monotonic() < deadline:
                    yield self._pop_item()
                if not self._items_by_stream:
                    self._wakeup.clear()
        finally:
            for task in tasks:
                task.cancel()
            results = await asyncio.gather(*tasks, return_exceptions=True)
        on_finish()
        while self._items_by_stream:
            yield self._pop_item()
        for result in results:
            if isinstance(result, Exception):
                raise result

    async def _yield_to_producer(self) -> None:
        """Run the event loop until an iteration adds no item, or the read slice ends."""
        deadline, previous_count = time.monotonic() + _READ_SLICE_SECONDS, -1
        while previous_count != self._put_count and time.monotonic() < deadline:
            previous_count = self._put_count
            await asyncio.sleep(0)

    def _drop_oldest_blocks(self) -> None:
        """Drop the backlog of the stream that has waited longest, or else its only block."""
        stream, items = self._items_by_stream.popitem(last=False)
        *older_items, last_item = items
        kept_items = deque(filter(_is_stream_end, older_items))
        if older_items or not isinstance(last_item, Block):
            kept_items.append(last_item)
        self._byte_count -= sum(map(_estimate_bytes, items)) - sum(map(_estimate_bytes, kept_items))
        if kept_items:
            self._items_by_stream[stream] = kept_items

    def _pop_item(self) -> _Item:
        stream, items = next(iter(self._items_by_stream.items()))
        popped = [items.popleft()]
        while items and _is_contiguous(popped[-1], items[0]):
            popped.append(items.popleft())
        if not items:
            del self._items_by_stream[stream]
        self._byte_count -= sum(map(_estimate_bytes, popped))
        if len(popped) == 1:
            return popped[0]
        blocks = [block for block in popped if isinstance(block, Block)]
        return replace(blocks[0], samples=np.concatenate([block.samples for block in blocks]))


def _estimate_bytes(item: _Item) -> int:
    return _ITEM_OVERHEAD_BYTES + (item.samples.nbytes if isinstance(item, Block) else 0)


def _is_stream_end(item: _Item) -> bool:
    return isinstance(item, StreamStateChange) and item.state is ConnectionState.ENDED


def _is_contiguous(first: _Item, second: _Item) -> bool:
    if not (isinstance(first, Block) and isinstance(second, Block) and first.end == second.index):
        return False
    return abs((first.epoch or 0.0) - (second.epoch or 0.0)) <= _MAX_EPOCH_CHANGE_SECONDS


async def _run_ticker(on_tick: Callable[[float], None]) -> None:
    while True:
        await asyncio.sleep(_TICK_SECONDS)
        on_tick(time.monotonic())
