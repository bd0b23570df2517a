"""An audio input device as a source."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from eefstream.arrays import Array
from eefstream.arrival_clock import ArrivalClock, IndexedSamples
from eefstream.errors import InputError
from eefstream.setting_groups import InputSettings
from eefstream.sources.audio_device import AudioDevice
from eefstream.sources.base import SourceContext, SourceKind
from eefstream.sources.block_queue import BlockQueue
from eefstream.sources.heartbeat import HeartbeatTimer
from eefstream.states import ConnectionState
from eefstream.streams import STALL_SECONDS, Block, Source, StreamStateChange
from eefstream.transforms.select_channels import select_channels

log = logging.getLogger(__name__)

AUDIO_PREFIX = "audio:"
_ARRIVAL_TOLERANCE_SECONDS = 0.25  # some drivers lose samples without an overflow flag
_DRIFT_WINDOW_SECONDS = 10.0
_EPOCH_TOLERANCE_SECONDS = 0.005


class _EpochEstimator:
    """Follows the system clock, which can be set and which drifts against the sample clock."""

    def __init__(self) -> None:
        self._epoch = self._window_end = -math.inf
        self._previous_minimum = self._minimum = math.inf

    def update_epoch(self, arrival_time: float, stream_seconds: float) -> float:
        """Return the Unix time of index 0, given the monotonic arrival of `stream_seconds`."""
        if arrival_time >= self._window_end:
            is_adjacent = arrival_time < self._window_end + _DRIFT_WINDOW_SECONDS
            self._previous_minimum = self._minimum if is_adjacent else math.inf
            self._minimum, self._window_end = math.inf, arrival_time + _DRIFT_WINDOW_SECONDS
        # Scheduling only delays a block, so the earliest recent arrival is the most accurate.
        self._minimum = min(self._minimum, arrival_time - stream_seconds)
        epoch = min(self._minimum, self._previous_minimum) + time.time() - time.monotonic()
        if abs(epoch - self._epoch) > _EPOCH_TOLERANCE_SECONDS:
            self._epoch = epoch
        return self._epoch


class AudioSequencer:
    """Converts a device's samples at `rate` Hz to the items of `stream`, and puts them in `queue`.

    Every `now` is a monotonic time in seconds.
    """

    def __init__(self, stream: str, rate: float, queue: BlockQueue) -> None:
        self._stream, self._rate, self._queue = stream, rate, queue
        self._clock = ArrivalClock(rate, _ARRIVAL_TOLERANCE_SECONDS)
        self._epoch_estimator, self._has_samples = _EpochEstimator(), False
        self._last_arrival_time, self._is_stalled = time.monotonic(), False

    def add_samples(self, samples: Array, now: float, has_overflowed: bool) -> None:
        """Add `samples`, which arrived at `now`, after a gap if the driver `has_overflowed`."""
        self._emit_blocks(self._clock.release_expired_blocks(now))
        follows_loss = has_overflowed and self._has_samples
        self._last_arrival_time, self._is_stalled, self._has_samples = now, False, True
        self._emit_blocks(self._clock.add_samples(samples, now, follows_loss))

    def check_timeouts(self, now: float) -> None:
        """Emit the samples that have timed out at `now`, and a stall if none are arriving."""
        self._emit_blocks(self._clock.release_expired_blocks(now))
        if now - self._last_arrival_time > STALL_SECONDS and not self._is_stalled:
            self._is_stalled = True
            self._queue.put_item(StreamStateChange(self._stream, ConnectionState.STALLED))
            log.warning("%s is stalled: no samples for %g s", self._stream, STALL_SECONDS)

    def end_stream(self) -> None:
        """Emit the pending samples and the end of the stream."""
        self._emit_blocks(self._clock.release_expired_blocks(math.inf))
        sample_count = self._clock.next_index
        self._queue.put_item(StreamStateChange(self._stream, ConnectionState.ENDED, sample_count))

    def _emit_blocks(self, indexed_samples: IndexedSamples) -> None:
        if not indexed_samples:
            return
        stream_seconds = self._clock.next_index / self._rate
        epoch = self._epoch_estimator.update_epoch(self._last_arrival_time, stream_seconds)
        for index, samples in indexed_samples:
            block = Block(
                self._stream,
                index,
                self._rate,
                samples,
                epoch=epoch,
                description="an audio device",
                live=True,
            )
            self._queue.put_item(block)


async def read_audio(name: str, settings: InputSettings, stop: asyncio.Event) -> Source:
    """Yield the blocks of the device in `name`, audio:DEVICE, until `stop` is set.

    `settings` gives the rate and channels. An overflow or a disconnection becomes a gap.
    """
    device, queue = AudioDevice(name.removeprefix(AUDIO_PREFIX), settings), BlockQueue()
    stream = "audio" if name == AUDIO_PREFIX else name
    sequencer, timer = AudioSequencer(stream, device.rate, queue), HeartbeatTimer([stream])
    loop = asyncio.get_running_loop()
    failure: asyncio.Future[None] = loop.create_future()

    def call_in_loop(callback: Callable[..., None], *arguments: Any) -> None:
        with suppress(RuntimeError):  # the event loop is closed
            loop.call_soon_threadsafe(callback, *arguments)

    def add_samples(samples: Array, now: float, has_overflowed: bool) -> None:
        if not device.closed.is_set():
            sequencer.add_samples(samples, now, has_overflowed)
            timer.received_streams.add(stream)

    def set_failure(message: str) -> None:
        if not failure.done():
            failure.set_exception(InputError(message))

    def handle_tick(now: float) -> None:
        sequencer.check_timeouts(now)
        if heartbeat := timer.create_heartbeat(now):
            queue.put_item(heartbeat)

    def end_stream() -> None:
        device.closed.set()
        sequencer.end_stream()

    callbacks = partial(call_in_loop, add_samples), partial(call_in_loop, set_failure)
    threading.Thread(target=device.capture_samples, args=callbacks, daemon=True).start()
    try:
        async for item in queue.drain_items(failure, handle_tick, end_stream, stop):
            yield select_channels(item, settings.column) if isinstance(item, Block) else item
    finally:
        device.closed.set()


def _open_devices(names: list[str], context: SourceContext) -> list[Source]:
    return [read_audio(name, context.settings.input, context.stop) for name in names]


AUDIO_SOURCE = SourceKind(_open_devices, is_live=True)
