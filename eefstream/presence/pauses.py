"""Learns how long a sender usually pauses, and from that the timeout of an `absent` alarm."""

import statistics
from dataclasses import dataclass, field
from itertools import pairwise

from eefstream.streams import HEARTBEAT_SECONDS, STALL_SECONDS

_MIN_TIMEOUT_SECONDS = 60.0  # a sender's reconnection, or detecting a dead broker, takes 30 s
_TIMEOUT_FACTOR = 3.5  # two messages in a row may be lost
_MIN_OBSERVED_SECONDS = 30.0  # a shorter stream can be a one-off, or a first burst
_MIN_REGULAR_SHARE = 0.75  # of the time; for pauses of a Poisson process it is about 0.2
_MIN_REGULAR_COUNT, _MAX_PAUSE_COUNT = 3, 16
_RELATIVE_TOLERANCE = 0.1


def _is_similar(first_seconds: float, second_seconds: float) -> bool:
    tolerance = _RELATIVE_TOLERANCE * second_seconds + HEARTBEAT_SECONDS
    return abs(first_seconds - second_seconds) <= tolerance


@dataclass
class PauseHistory:
    """The latest times between the blocks of a stream, in seconds. It is a stored format."""

    pauses: list[float] = field(default_factory=list)
    """Those above `STALL_SECONDS` that were no absence."""
    absences: list[float] = field(default_factory=list)
    continuous_seconds: float = 0.0
    """The sum of the shorter ones."""

    def add_pause(self, seconds: float, is_absence: bool) -> None:
        """Record a pause of `seconds`. `is_absence` tells whether it raised an alarm."""
        if seconds <= STALL_SECONDS:
            self.continuous_seconds += seconds
            return
        pauses = self.absences if is_absence else self.pauses
        pauses.append(seconds)
        if len(pauses) > _MAX_PAUSE_COUNT:
            del pauses[0]
            self.continuous_seconds *= 1 - 1 / _MAX_PAUSE_COUNT

    def compute_timeout(self) -> float | None:
        """Return the silence in seconds that is an absence, or None if there is no schedule."""
        observed_seconds = self.continuous_seconds + sum(self.pauses)
        if observed_seconds < _MIN_OBSERVED_SECONDS:
            return None
        if self._compute_regular_seconds() < _MIN_REGULAR_SHARE * observed_seconds:
            return None
        # Only a pause that recurs is usual, so that an outage does not delay the next alarm.
        pauses = sorted(self.pauses + self.absences, reverse=True)
        recurring = (longer for longer, shorter in pairwise(pauses) if _is_similar(shorter, longer))
        return max(_MIN_TIMEOUT_SECONDS, _TIMEOUT_FACTOR * next(recurring, 0.0))

    def _compute_regular_seconds(self) -> float:
        median = statistics.median(self.pauses or [0.0])
        regular = [seconds for seconds in self.pauses if _is_similar(seconds, median)]
        return self.continuous_seconds + (sum(regular) if len(regular) >= _MIN_REGULAR_COUNT else 0)
