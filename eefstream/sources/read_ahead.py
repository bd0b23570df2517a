"""Adapts a blocking reader to an asynchronous source."""

import asyncio
import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from eefstream.sources.heartbeat import HeartbeatTimer
from eefstream.states import ConnectionState
from eefstream.streams import HEARTBEAT_SECONDS, STALL_SECONDS, Block, Source, StreamStateChange

_READ_AHEAD_ITEMS = 2
_MAX_WRITE_SAMPLES = 4096  # a longer block is taken to be a backlog, not the writer's block size


async def read_ahead(
    items: Iterator[Block | StreamStateChange], stop: asyncio.Event, stall_stream: str = ""
) -> Source:
    """Yield `items` on demand while a thread reads the next ones, until `stop` is set.

    If `stall_stream` is given, the source is live: it has heartbeats, and that stream can stall.
    """
    loop = asyncio.get_running_loop()
    free_slots, closed = threading.Semaphore(_READ_AHEAD_ITEMS), threading.Event()
    queue: asyncio.Queue[Block | StreamStateChange | Exception | None] = asyncio.Queue()

    def read_items() -> None:
        read_error = None
        try:
            while free_slots.acquire() and not closed.is_set() and (item := next(items, None)):
                loop.call_soon_threadsafe(queue.put_nowait, item)
        except Exception as error:
            read_error = error
        with suppress(RuntimeError):  # the event loop is closed
            loop.call_soon_threadsafe(queue.put_nowait, read_error)

    # A daemon thread, because a blocking read from an idle pipe cannot be interrupted.
    threading.Thread(target=read_items, daemon=True).start()
    stop_task = asyncio.ensure_future(stop.wait())
    stop_task.add_done_callback(lambda _: queue.put_nowait(None))
    timer, timeout_seconds, silent_seconds = HeartbeatTimer([stall_stream]), STALL_SECONDS, 0.0
    try:
        while True:
            if stall_stream and (heartbeat := timer.create_heartbeat(time.monotonic())):
                yield heartbeat
            try:
                async with asyncio.timeout(HEARTBEAT_SECONDS if stall_stream else None):
                    item = await queue.get()
            except TimeoutError:
                silent_seconds += HEARTBEAT_SECONDS
                if silent_seconds >= timeout_seconds:
                    timeout_seconds = math.inf
                    yield StreamStateChange(stall_stream, ConnectionState.STALLED)
                continue
            if isinstance(item, Exception):
                raise item
            if item is None:
                return
            free_slots.release()
            if stall_stream and isinstance(item, Block):
                timer.received_streams.add(stall_stream)
                write_interval = min(len(item.samples), _MAX_WRITE_SAMPLES) / item.rate
                timeout_seconds, silent_seconds = max(STALL_SECONDS, 3 * write_interval), 0.0
            yield item
    finally:
        stop_task.cancel()
        closed.set()
        free_slots.release()
