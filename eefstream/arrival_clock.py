"""Assigns sample indices from arrival times, for sources that provide no index."""

from eefstream.arrays import Array

_BACKLOG_TIMEOUT_SECONDS = 0.2  # time allowed for a backlog to follow a late block
_MAX_PENDING_BLOCKS = 4096
_DRIFT_CORRECTION_GAIN = 0.25

IndexedSamples = list[tuple[int, Array]]  # (index of the first sample, samples)


class ArrivalClock:
    """Buffers a late block. If no backlog follows it, the delay is counted as lost samples.

    `rate` is in Hz. A block is late if its delay exceeds both `tolerance_seconds` and 75 % of its
    duration. Every `now` is a monotonic time in seconds.
    """

    def __init__(self, rate: float, tolerance_seconds: float) -> None:
        self._rate, self._tolerance_seconds = rate, tolerance_seconds
        self._expected_time: float | None = None  # arrival of the last block if none was lost
        self._pending_blocks: list[Array] = []
        self._last_arrival_time = self._pending_since = 0.0
        self._is_loss_reported = False
        self.next_index = 0

    def add_samples(self, samples: Array, now: float, follows_loss: bool = False) -> IndexedSamples:
        """Add `samples`, which arrived at `now`, and return the blocks whose index is now known.

        `follows_loss` is True if the source reports lost samples before these.
        """
        expired = self.release_expired_blocks(now)
        duration = len(samples) / self._rate
        previous_time = self._expected_time
        self._expected_time = now if previous_time is None else min(previous_time + duration, now)
        self._last_arrival_time = now
        self._is_loss_reported |= follows_loss
        if not self._pending_blocks:
            self._pending_since = now
        self._pending_blocks.append(samples)
        delay = now - self._expected_time
        if self._is_loss_reported or delay > max(self._tolerance_seconds, 0.75 * duration):
            return expired
        # The sender's clock drifts relative to the local one.
        self._expected_time += _DRIFT_CORRECTION_GAIN * delay
        return expired + self._release_pending_blocks()

    def release_expired_blocks(self, now: float) -> IndexedSamples:
        """Return the pending blocks, indexed after a gap, if the backlog has timed out at `now`."""
        can_wait = (
            now - self._pending_since < _BACKLOG_TIMEOUT_SECONDS
            and len(self._pending_blocks) < _MAX_PENDING_BLOCKS
        )
        if not self._pending_blocks or self._expected_time is None or can_wait:
            return []
        lost_seconds = self._last_arrival_time - self._expected_time
        self.next_index += max(round(lost_seconds * self._rate), 1)
        self._expected_time, self._is_loss_reported = self._last_arrival_time, False
        return self._release_pending_blocks()

    def _release_pending_blocks(self) -> IndexedSamples:
        indexed = []
        for samples in self._pending_blocks:
            indexed.append((self.next_index, samples))
            self.next_index += len(samples)
        self._pending_blocks = []
        return indexed
