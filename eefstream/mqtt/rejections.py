"""Identifies the messages that a broker rejects by closing the connection."""

import time
from typing import NamedTuple

_MAX_TOPICS = 10_000
_EXPIRY_SECONDS = 600.0  # the broker's configuration may have changed


class _Rejection(NamedTuple):
    payload_size: int  # bytes
    expiry_time: float  # by time.monotonic


class RejectionCache:
    """The smallest payload rejected on each topic, so that each does not cost reconnections."""

    def __init__(self) -> None:
        self._rejections: dict[str, _Rejection] = {}
        self._suspect: object = None
        self._failure_count = 0

    def count_attempt(self, message: object) -> int:
        """Count an attempt to send `message` alone, and return how many have failed before."""
        self._failure_count = self._failure_count + 1 if message is self._suspect else 0
        self._suspect = message
        return self._failure_count

    def add_rejection(self, topic: str, payload_size: int) -> None:
        """Record that the broker rejects `payload_size` bytes on `topic`."""
        if len(self._rejections) >= _MAX_TOPICS:
            self._rejections.clear()
        rejection = _Rejection(payload_size, time.monotonic() + _EXPIRY_SECONDS)
        self._rejections[topic] = self._rejections[_get_sibling_filter(topic)] = rejection

    def is_rejected(self, topic: str, payload_size: int, qos: int) -> bool:
        """Return whether the broker would reject `payload_size` bytes on `topic` at `qos`.

        A rejection at QoS 0 cannot be observed, so it is inferred from the sibling topics.
        """
        if not self._rejections:
            return False
        rejection = self._rejections.get(topic if qos else _get_sibling_filter(topic))
        return (
            rejection is not None
            and payload_size >= rejection.payload_size
            and time.monotonic() < rejection.expiry_time
        )


def _get_sibling_filter(topic: str) -> str:
    return f"{topic.rpartition('/')[0]}/+"
