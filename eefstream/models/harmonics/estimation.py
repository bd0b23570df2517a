"""A shaft's angle, estimated from the vibration itself.

Each candidate speed is scored by the peaks at its multiples, relative to the noise floor. The best
path through those scores so far (Viterbi) gives the speed, and `OctaveSelector` its octave. A grid
search on the demodulated orders then refines it and finds the acceleration. Speeds are in
revolutions per window, which is also the bin of order 1.
"""

import math

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel, register_helper
from eefstream.kernels.simd import get_pointer
from eefstream.models.harmonics.demodulation import Demodulator, compute_moving_average
from eefstream.models.harmonics.octaves import OctaveSelector
from eefstream.models.harmonics.shaft import MAX_CYCLES_PER_SAMPLE, Shaft, parse_rpm_range
from eefstream.models.noise_floor import interpolate_peak

_OVERSAMPLING = 4  # salience points per bin
_MISSING_PEAK_PENALTY = 0.7
_MAX_SNR = 30.0  # power ratio at which an order's weight in the refinement saturates
_RELATIVE_SPEED_STEP = 0.001  # between candidates
_ORDER_COUNT = 20
_SEGMENT_COUNT = 8  # of a window, in the refinement; shorter segments admit adjacent orders
# Viterbi transition costs, in scores per quarter window.
_STEP_COST = 0.08  # to an adjacent candidate
_JUMP_COST = 60.0  # to any candidate
_TRACK_STEPS = 100  # candidates; a larger change between frames starts another track
_CHIRP_DECAY = 0.8  # per frame
# The refinement's grid spans -1 to 1, and is densest at 0.
_GRID = np.sinh(np.linspace(-4, 4, 41)) / math.sinh(4)
_SPEED_SPAN, _CHIRP_SPAN = 0.3, 1.0  # the offsets at the end of the grid


@compile_kernel
def _average_rows(values: Floats, means: Floats) -> None:
    """Set `means` to the moving average of `values` (channels, bins)."""
    count = values.shape[1]
    for channel in range(len(values)):
        for k in range(count):
            means[channel, k] = compute_moving_average(
                get_pointer(values, channel * count), count, k
            )


@compile_kernel
def _accumulate_salience(power: Floats, floor: Floats, weight: float, salience: Floats) -> None:
    """Add to `salience` a triangle at each peak of `power`, and a constant penalty."""
    for channel in range(len(power)):
        row = get_pointer(power, channel * power.shape[1])
        for k in range(2, power.shape[1] - 2):
            if row[k] > row[k - 1] and row[k] >= row[k + 1]:
                # The logarithm keeps one strong line from dominating the score.
                height = weight * math.log1p((row[k] / floor[channel, k]) ** 2 / 4)
                centre = _OVERSAMPLING * interpolate_peak(row, k)
                for i in range(int(centre) - _OVERSAMPLING, int(centre) + _OVERSAMPLING + 2):
                    salience[i] += height * max(1 - abs(i - centre) / (1.25 * _OVERSAMPLING), 0.0)
        for i in range(len(salience)):
            salience[i] -= _MISSING_PEAK_PENALTY * weight


@compile_kernel
def _update_path_scores(
    scores: Floats, speeds: Floats, weights: Floats, salience: Floats, track_speed: float
) -> int:
    """Run one Viterbi step on `scores`, and return the index of the best of `speeds`.

    The other octaves of `track_speed` are excluded, unless it is 0.
    """
    for i in range(1, len(scores)):
        scores[i] = max(scores[i], scores[i - 1] - _STEP_COST)
    for i in range(len(scores) - 2, -1, -1):
        scores[i] = max(scores[i], scores[i + 1] - _STEP_COST)
    points = get_pointer(salience, 0)
    for h in range(len(weights)):
        for i in range(len(scores)):
            position = _OVERSAMPLING * (h + 1) * speeds[i]
            k = int(position)
            if k + 1 >= len(salience):
                break
            scores[i] += weights[h] * (points[k] + (position - k) * (points[k + 1] - points[k]))
    best_score, best_index = -math.inf, 0
    for i in range(len(scores)):
        for factor in (0.25, 0.5, 2.0, 4.0):
            other_speed = factor * track_speed
            if abs(speeds[i] - other_speed) < _TRACK_STEPS * _RELATIVE_SPEED_STEP * other_speed:
                scores[i] = -math.inf
        if scores[i] > best_score:
            best_score, best_index = scores[i], i
    for i in range(len(scores)):
        scores[i] = max(scores[i] - best_score, -_JUMP_COST)
    return best_index


@register_helper
def _apply_best_offset(sums: Array, phasors: Array, limits: Floats, scratch: Floats) -> float:
    """Multiply `sums` by the `phasors` that maximise their power, and return that grid point.

    `sums` is (orders, channels, segments), and `phasors` (orders, segments, offsets). `limits` has
    the weight and the maximum of each power, as (2, orders, channels). `scratch` is (3, offsets).
    """
    offset_count = phasors.shape[2]
    for i in range(offset_count):
        scratch[0, i] = -2 * _GRID[i] ** 2
    for h in range(len(sums)):
        for channel in range(sums.shape[1]):
            for i in range(offset_count):
                scratch[1, i] = scratch[2, i] = 0.0
            for segment in range(sums.shape[2]):
                value = sums[h, channel, segment]
                for i in range(offset_count):
                    product = value * phasors[h, segment, i]
                    scratch[1, i] += product.real
                    scratch[2, i] += product.imag
            for i in range(offset_count):
                power = scratch[1, i] ** 2 + scratch[2, i] ** 2
                scratch[0, i] += limits[0, h, channel] * min(power, limits[1, h, channel])
    best_index = 0
    for i in range(offset_count):
        if scratch[0, i] > scratch[0, best_index]:
            best_index = i
    for h in range(len(sums)):
        for channel in range(sums.shape[1]):
            for segment in range(sums.shape[2]):
                sums[h, channel, segment] *= phasors[h, segment, best_index]
    return _GRID[best_index]


@compile_kernel
def _search_offsets(
    sums: Array, speed_phasors: Array, chirp_phasors: Array, limits: Floats, scratch: Floats
) -> tuple[float, float]:
    """Return the corrections to speed and chirp, by coordinate ascent on `_apply_best_offset`."""
    speed_offset = chirp_offset = 0.0
    for _ in range(2):
        chirp_offset += _CHIRP_SPAN * _apply_best_offset(sums, chirp_phasors, limits, scratch)
        speed_offset += _SPEED_SPAN * _apply_best_offset(sums, speed_phasors, limits, scratch)
    return speed_offset, chirp_offset


def _compute_order_weights(main_order: int | None) -> Floats:
    """Return weights from order 1 on. They favour low orders, and multiples of `main_order`."""
    if main_order is None:
        return np.arange(1.0, _ORDER_COUNT + 1) ** -0.3
    orders = np.arange(1, max(_ORDER_COUNT - 4, 3 * main_order) + 1)
    weights = np.where(orders % main_order, 0.4 * orders**-0.3, (orders / main_order) ** -0.3)
    weights[main_order - 1] *= 2
    return weights


class SpeedEstimator:
    """Tracks one shaft's speed from all channels, within the range `shaft.rpm`.

    At time t, in windows from the window's centre, the angle is t (speed + chirp t) revolutions.
    `rate` is in Hz, and `window` and `hop` are in samples. `demodulator` holds the current frame.
    """

    state_names = ("_path_scores", "_chirp", "_track_speed", "_octaves")

    def __init__(
        self, rate: float, window: int, hop: int, shaft: Shaft, demodulator: Demodulator
    ) -> None:
        low, high = (rpm / 60 * window / rate for rpm in parse_rpm_range(shaft.rpm))
        self._speeds = np.geomspace(low, high, int(math.log(high / low) / _RELATIVE_SPEED_STEP) + 2)
        self._order_weights = _compute_order_weights(shaft.main_order)
        self._window, self.frame_weight = window, min(4 * hop / window, 1.0)
        self._demodulator = demodulator
        self._times = (demodulator.knots + 0.5) / window - 0.5
        self._path_scores, self._chirp = np.zeros(len(self._speeds)), 0.0
        self._octaves = OctaveSelector(low, high, self.frame_weight)
        self._selects_octave = shaft.main_order is None
        self._track_speed = 0.0  # the previous frame's, or 0 without a track
        self.candidate_count = 1 + (high - low) * _ORDER_COUNT
        """The number of independent speeds: the bins that the highest order spans."""

        segment_times = (np.arange(_SEGMENT_COUNT) + 0.5) / _SEGMENT_COUNT - 0.5
        self._orders = np.arange(1.0, len(self._order_weights) + 1)
        phases = 2j * np.pi * self._orders[:, None, None]
        # The phasors that apply each offset, of shape (orders, segments, offsets).
        self._speed_phasors = np.exp(phases * np.outer(segment_times, _SPEED_SPAN * _GRID))
        self._chirp_phasors = np.exp(phases * np.outer(segment_times**2, _CHIRP_SPAN * _GRID))

    def estimate_angles(self) -> Floats:
        """Advance one frame, and return the angle at each of its knots, in revolutions."""
        weights, speeds = self._order_weights, self._speeds
        power = self._demodulator.compute_power(int(len(weights) * speeds[-1]) + 2)
        floor = np.empty_like(power)
        _average_rows(np.log(power), floor)
        floor = np.exp(floor + np.euler_gamma)
        salience = np.zeros(_OVERSAMPLING * power.shape[1])
        _accumulate_salience(power, floor, self.frame_weight / len(power), salience)
        index = _update_path_scores(self._path_scores, speeds, weights, salience, self._track_speed)
        speed = float(speeds[index])
        if self._selects_octave:
            speed = self._select_octave(power, floor, speed)
        return self._compute_angles(self._refine_speed(power, floor, speed))

    def reset_track(self) -> None:
        """End the current track, so that the next frame can take any octave."""
        self._track_speed = 0.0

    def _select_octave(self, power: Floats, floor: Floats, speed: float) -> float:
        """Return `speed` in the octave that the evidence supports, and move the path there."""
        if abs(speed - self._track_speed) > _TRACK_STEPS * _RELATIVE_SPEED_STEP * speed:
            self._octaves.reset_track()
        factor = self._octaves.select_factor(power, floor, speed)
        if factor != 1:
            self._path_scores[:] = np.interp(
                self._speeds, factor * self._speeds, self._path_scores, -_JUMP_COST, -_JUMP_COST
            )
            self._chirp *= factor
        self._track_speed = factor * speed
        return self._track_speed

    def _refine_speed(self, power: Floats, floor: Floats, speed: float) -> float:
        """Update the chirp, and return the speed near `speed` that maximises the orders' power."""
        orders = self._orders[: max(int(MAX_CYCLES_PER_SAMPLE * self._window / speed), 1)]
        bins = np.minimum((speed * orders + 0.5).astype(int), floor.shape[1] - 1)
        self._chirp *= _CHIRP_DECAY
        sums = self._demodulator.sum_segments(self._compute_angles(speed), orders, _SEGMENT_COUNT)
        order_power, limits = power.T[bins], np.empty((2, len(orders), len(power)))
        noise = floor.T[bins] + order_power / _MAX_SNR
        limits[0] = self._order_weights[: len(orders), None] / noise
        limits[1] = 4 * order_power  # a larger gain means that the order is on an adjacent line
        speed_offset, chirp_offset = _search_offsets(
            sums, self._speed_phasors, self._chirp_phasors, limits, np.empty((3, len(_GRID)))
        )
        speed = min(max(speed + speed_offset, self._speeds[0]), self._speeds[-1])
        self._chirp = min(max(self._chirp + chirp_offset, -speed / 4), speed / 4)
        return speed

    def _compute_angles(self, speed: float) -> Floats:
        return self._times * (speed + self._chirp * self._times)
