"""Creates the heartbeats from which the silence of a live source's streams is measured."""

import math
from collections.abc import Iterable

from eefstream.streams import HEARTBEAT_SECONDS, Heartbeat

_MAX_ELAPSED_SECONDS = 2 * HEARTBEAT_SECONDS  # a blocked or suspended process was not listening


class HeartbeatTimer:
    """Paces one source's heartbeats. The sets and `named_streams` are as in `Heartbeat`."""

    def __init__(self, named_streams: Iterable[str]) -> None:
        self.named_streams, self._last_time = set(named_streams), -math.inf
        self.received_streams: set[str] = set()
        self.retained_streams: set[str] = set()

    def reset_timer(self) -> None:
        """Mark the next heartbeat as the first of a connection."""
        self._last_time = -math.inf

    def create_heartbeat(self, now: float) -> Heartbeat | None:
        """Return a heartbeat if one is due at `now`, a monotonic time in seconds."""
        elapsed_seconds = now - self._last_time
        if elapsed_seconds < HEARTBEAT_SECONDS:
            return None
        received_streams, self.received_streams, self._last_time = self.received_streams, set(), now
        self.named_streams -= received_streams
        return Heartbeat(
            elapsed_seconds=min(elapsed_seconds, _MAX_ELAPSED_SECONDS),
            is_reconnected=math.isinf(elapsed_seconds),
            named_streams=frozenset(self.named_streams),
            received_streams=received_streams,
            retained_streams=self.retained_streams,
        )
