"""The delay of a live stream's samples."""

_MAX_CLOCK_DRIFT = 5e-4  # a sender's clock that is slower by this fraction does not count as lag


class LagEstimator:
    """Measures lag relative to the smallest offset between arrival time and stream time so far."""

    def __init__(self) -> None:
        self.lag_seconds = 0.0
        self.last_arrival_time: float | None = None
        self._min_offset = 0.0

    def record_arrival(self, stream_time: float, clock: float) -> None:
        """Record that the sample at `stream_time` arrived at monotonic time `clock`, in seconds."""
        offset = allowed_offset = clock - stream_time
        if self.last_arrival_time is not None:
            allowed_offset = self._min_offset + _MAX_CLOCK_DRIFT * (clock - self.last_arrival_time)
        self._min_offset, self.last_arrival_time = min(offset, allowed_offset), clock
        self.lag_seconds = offset - self._min_offset
