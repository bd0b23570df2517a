"""The choice between a speed, its half and its double, which share their even multiples."""

import math

from eefstream.arrays import Floats
from eefstream.kernels.jit import compile_kernel
from eefstream.theory.criteria import compute_eef

_MULTIPLE_COUNT = 4  # odd multiples of half the speed; those of the speed cover twice as many
# A subharmonic that is weaker than this fraction of the strongest order's power is more often
# another component, such as a bearing's cage, than the shaft.
_MIN_SUBHARMONIC_POWER = 0.003
# Of the CUSUMs, in EEF per quarter window.
# The mean EEF of noise is about 1. Evidence between the two drifts leaves the octave as it is.
_HALF_DRIFT, _DOUBLE_DRIFT = 3.0, 2.0
_THRESHOLD = 30.0
# Once a track is this many quarter windows old, the power ratio of each subharmonic is limited, so
# that one unrelated line or a hump of rumble cannot halve it.
_ACQUISITION_LENGTH, _MAX_RATIO = 8.0, 4.0


@compile_kernel
def _compute_odd_evidence(
    power: Floats,
    floor: Floats,
    speed: float,
    count: int,
    min_relative_power: float,
    max_ratio: float,
) -> float:
    """Return the largest EEF of the first 1 to `count` odd multiples of the bin `speed`.

    `power` and its noise `floor` are (channels, bins). The floor is raised by `min_relative_power`
    times the power of the strongest multiple, and a power counts as at most `max_ratio` floors.
    """
    best_eef, glr = 0.0, 0.0
    highest_order = min(2 * count, int((power.shape[1] - 2) / speed))
    for order in range(1, highest_order + 1, 2):
        k = int(order * speed + 0.5)
        for channel in range(len(power)):
            max_power = 0.0
            for other in range(1, highest_order + 1):
                max_power = max(max_power, power[channel, int(other * speed + 0.5)])
            ratio = power[channel, k] / (floor[channel, k] + min_relative_power * max_power)
            glr += 2 * min(ratio, max_ratio)
        best_eef = max(best_eef, compute_eef(glr, (order + 1.0) * len(power)))
    return best_eef


class OctaveSelector:
    """Accumulates the evidence for odd multiples along one continuous track of speeds.

    `low` and `high` limit the speed, in revolutions per window. `frame_weight` is the hop in
    quarter windows, and at most 1.
    """

    state_names = ("_half_score", "_double_score", "_min_speed", "_max_speed", "_age")

    def __init__(self, low: float, high: float, frame_weight: float) -> None:
        self._low, self._high, self._frame_weight = low, high, frame_weight
        self.reset_track()

    def reset_track(self) -> None:
        """Discard the evidence, because the next speed starts another track."""
        self._half_score = self._double_score = self._age = 0.0
        self._min_speed, self._max_speed = math.inf, 0.0

    def select_factor(self, power: Floats, floor: Floats, speed: float) -> float:
        """Advance one frame, and return the factor that corrects `speed`: 0.5, 1 or 2.

        `power` and its noise `floor` are (channels, bins). An octave is a candidate only if the
        whole track, scaled to it, lies within the limits.
        """
        self._min_speed, self._max_speed = min(self._min_speed, speed), max(self._max_speed, speed)
        self._age += self._frame_weight
        if self._min_speed / 2 >= self._low:
            max_ratio = _MAX_RATIO if self._age > _ACQUISITION_LENGTH else math.inf
            eef = _compute_odd_evidence(
                power, floor, speed / 2, _MULTIPLE_COUNT, _MIN_SUBHARMONIC_POWER, max_ratio
            )
            self._half_score = max(self._half_score + self._frame_weight * (eef - _HALF_DRIFT), 0.0)
            if self._half_score > _THRESHOLD:
                return self._scale_track(0.5)
        if self._max_speed * 2 <= self._high:
            eef = _compute_odd_evidence(power, floor, speed, 2 * _MULTIPLE_COUNT, 0.0, math.inf)
            self._double_score = max(
                self._double_score + self._frame_weight * (_DOUBLE_DRIFT - eef), 0.0
            )
            if self._double_score > _THRESHOLD:
                return self._scale_track(2.0)
        return 1.0

    def _scale_track(self, factor: float) -> float:
        self._half_score = self._double_score = 0.0
        self._min_speed, self._max_speed = factor * self._min_speed, factor * self._max_speed
        return factor
