"""Spreads the periodic checkpoints evenly over time, at a bounded cost."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple

log = logging.getLogger(__name__)

MAX_CHANNELS_PER_SECOND = 20
_CYCLE_SECONDS = 9.0  # with the polling interval and the write, less than 10 s
_MAX_STEP_SECONDS = 2.0  # after a stall, samples have priority over missed checkpoints


class _Entry(NamedTuple):
    channel_count: int
    save_checkpoint: Callable[[], None]


class CheckpointSchedule:
    """Visits the streams in rotation, and saves those that have changed."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._changed_keys: set[Hashable] = set()
        self._channel_count = 0
        self._credit = 0.0  # in channels
        self._previous_time: float | None = None
        self._logged_seconds = _CYCLE_SECONDS

    @property
    def interval_seconds(self) -> float:
        """The time between two checkpoints of one stream."""
        return max(_CYCLE_SECONDS, self._channel_count / MAX_CHANNELS_PER_SECOND)

    def add_stream(
        self, key: Hashable, channel_count: int, save_checkpoint: Callable[[], None]
    ) -> None:
        """Schedule `save_checkpoint` for the stream `key`, which has `channel_count` channels."""
        self.remove_stream(key)
        self._entries[key] = _Entry(channel_count, save_checkpoint)
        self._channel_count += channel_count

    def remove_stream(self, key: Hashable) -> None:
        """Stop saving the stream `key`."""
        self._changed_keys.discard(key)
        if entry := self._entries.pop(key, None):
            self._channel_count -= entry.channel_count

    def mark_changed(self, key: Hashable) -> None:
        """Have the stream `key` saved at its next turn."""
        self._changed_keys.add(key)

    def save_due_checkpoints(self, now: float) -> None:
        """Save the streams whose turn has come by the monotonic time `now`."""
        elapsed_seconds = 0.0 if self._previous_time is None else now - self._previous_time
        self._previous_time, interval_seconds = now, self.interval_seconds
        if interval_seconds > max(10.0, 1.2 * self._logged_seconds):
            self._logged_seconds = interval_seconds
            log.info(
                "checkpoints are saved every %.0f s, for %s channels",
                interval_seconds,
                f"{self._channel_count:,}",
            )
        step_seconds = min(elapsed_seconds, _MAX_STEP_SECONDS)
        self._credit += self._channel_count * step_seconds / interval_seconds
        while self._entries:
            key, entry = next(iter(self._entries.items()))
            if self._credit < entry.channel_count:
                return
            self._credit -= entry.channel_count
            self._entries.move_to_end(key)
            if key in self._changed_keys:
                self._changed_keys.remove(key)
                entry.save_checkpoint()
        self._credit = 0.0
