"""The harmonics model: each shaft order's amplitude, and the highest significant order."""

import math
from typing import Any

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.errors import check_input
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.framing.geometry import resolve_window
from eefstream.models.base import ModelConfig
from eefstream.models.frames import ModelFrames
from eefstream.models.harmonics.demodulation import Demodulator, OrderFit
from eefstream.models.harmonics.estimation import SpeedEstimator
from eefstream.models.harmonics.presence import PresenceTest
from eefstream.models.harmonics.reference import AngleReference
from eefstream.models.harmonics.shaft import (
    DEFAULT_HIGHEST_ORDER,
    MAX_CYCLES_PER_SAMPLE,
    MIN_CYCLES_PER_WINDOW,
    Shaft,
    list_orders,
    parse_orders,
    parse_rpm_range,
    validate_shaft,
)
from eefstream.models.harmonics.tachometer import compute_pulse_angles
from eefstream.models.sinusoids import MAX_WINDOW, SinusoidFrames, SinusoidModel
from eefstream.records import TimedEvent
from eefstream.states import ChannelState
from eefstream.theory.criteria import compute_eef, prepend_threshold_score
from eefstream.theory.thresholds import compute_eef_threshold

_DEFAULT_PFA = 0.01
_MAX_WARM_UP_RPM_RATIO = 8
_SEARCH_PFA_FACTOR = 100  # by which a search over speeds raises the false alarm probability
_CYCLES_PER_EXTENDED_WINDOW = 4  # of the order spacing, which leaves bins for the noise estimate
_ASSUMED_MIN_RPM = 600  # of a speed channel, for the default window of a list of orders


class HarmonicFrames(SinusoidFrames):
    """Frames whose sinusoids are the multiples of a shaft's speed."""

    columns = ("peaks_hz", "amplitudes", "rpm", "shaft_orders", "phases_deg")
    order_unit = "harmonics"

    def __init__(self, frame_count: int, channel_count: int, max_order: int) -> None:
        super().__init__(frame_count, channel_count, max_order)
        self.rpm = np.full((frame_count, channel_count), np.nan)
        """The shaft's mean speed over each window, or NaN if it is unknown."""
        self.shaft_orders = np.full_like(self.amplitudes, np.nan)
        """Each of `peaks_hz` as a multiple of the shaft's speed."""
        self.phases_deg = np.full_like(self.amplitudes, np.nan)
        """The phase of each order's cosine at shaft angle 0, from -180 to 180 degrees."""


def _extend_window(window: int, rate: float, shaft: Shaft) -> int:
    """Return the default `window`, or a longer one if it cannot resolve the orders of `shaft`."""
    min_rpm = parse_rpm_range(shaft.rpm or _ASSUMED_MIN_RPM)[0]
    cycles_per_sample = min_rpm / 60 / rate * shaft.order_spacing
    is_unconstrained = shaft.rpm is None and shaft.orders is None
    if is_unconstrained or not 0 < cycles_per_sample * window < MIN_CYCLES_PER_WINDOW:
        return window
    length = min(_CYCLES_PER_EXTENDED_WINDOW / cycles_per_sample, MAX_WINDOW)
    return 1 << math.ceil(math.log2(length))


class HarmonicsModel(SinusoidModel):
    """Fits all shaft orders jointly against the shaft's angle.

    `pfa` is the probability of an order above 0 in noise, and `keywords` are the fields of
    `Shaft`. Frames are fitted one at a time: they are long, so Python's overhead is small.
    """

    option_defaults = Shaft._field_defaults | {"pfa": _DEFAULT_PFA}
    window_scale = 6.4
    state_names = ("_estimator", "_presence", "_reference")

    def __init__(self, config: ModelConfig, pfa: float = _DEFAULT_PFA, **keywords: Any) -> None:
        self._shaft = shaft = Shaft(**keywords)
        rate, spacing = config.rate, shaft.order_spacing
        detector_window = resolve_window(rate, config.window)
        if shaft.orders is not None:
            order_count = len(parse_orders(shaft.orders))
            check_input(
                config.max_order in (None, order_count),
                f"max_order {config.max_order} conflicts with {order_count} orders: omit it",
            )
            config = config._replace(max_order=order_count)
        if config.window is None:
            window = resolve_window(rate, None, config.max_order, self.window_scale)
            config = config._replace(window=_extend_window(window, rate, shaft))
        super().__init__(config, config.max_order or round(DEFAULT_HIGHEST_ORDER / spacing))
        self.detector_window, self._spacing, self._pfa = detector_window, spacing, pfa
        self._orders = np.array(list_orders(shaft, self.max_order))
        # Evidence for an estimated speed comes from the shaft's harmonics, listed or not.
        highest_order = max(DEFAULT_HIGHEST_ORDER, shaft.main_order or 0)
        self._evidence_orders = self._orders
        if shaft.orders is not None or self._orders[-1] < highest_order:
            self._evidence_orders = np.arange(1.0, highest_order + 1)
        validate_shaft(shaft, rate, self.window)
        check_input(0 < pfa <= 1, f"pfa must be above 0 and at most 1, got {pfa}")
        self.auxiliary_column = shaft.rpm_channel
        self.history = self.window if shaft.pulses else 0
        self._min_rpm, max_rpm = parse_rpm_range(shaft.rpm or 0.0)
        self._is_speed_estimated = self._min_rpm < max_rpm
        self._threshold = compute_eef_threshold(
            pfa / _SEARCH_PFA_FACTOR if self._is_speed_estimated else pfa,
            tuple(range(2, 2 * self.max_order + 1, 2)),
        )
        self._parameter_counts = 2.0 * np.arange(1, self.max_order + 1)
        self._estimator: SpeedEstimator | None = None
        self._presence: PresenceTest | None = None

    @classmethod
    def choose_example_rate(cls, options: dict[str, Any], window: int) -> float:
        """Return a rate in Hz at which `window` samples resolve the orders at the lowest speed.

        It is raised if the highest speed would exceed the Nyquist limit.
        """
        min_rpm, max_rpm = parse_rpm_range(options.get("rpm") or 600)
        spacing = Shaft(half_orders=True, orders=options.get("orders")).order_spacing
        rate = max(
            min_rpm / 60 * window * spacing / (MIN_CYCLES_PER_WINDOW + 0.05),
            1.001 * max_rpm / 60 / MAX_CYCLES_PER_SAMPLE,
        )
        return min(rate, 1e12) if rate > 1e-3 else 1e-3

    @classmethod
    def adapt_warm_up_options(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Return `options` with orders and an `rpm` range that suit a short window."""
        options = options | {"orders": None}
        min_rpm, max_rpm = parse_rpm_range(options.get("rpm") or 0.0)
        limit = _MAX_WARM_UP_RPM_RATIO * min_rpm
        return options | {"rpm": (min_rpm, limit)} if max_rpm > limit else options

    def allocate_state(self, channel_count: int) -> None:
        """Prepare the demodulator and the speed estimator."""
        rate, window = self.config.rate, self.window
        self._channel_count = channel_count
        self._demodulator = Demodulator(window)
        self._reference = AngleReference(self._demodulator.knots, self.hop, self._shaft.pulses)
        if self._is_speed_estimated:
            estimator = SpeedEstimator(rate, window, self.hop, self._shaft, self._demodulator)
            candidate_count = estimator.candidate_count * channel_count
            self._estimator = estimator
            self._presence = PresenceTest(self._pfa, candidate_count, estimator.frame_weight)

    def allocate_frames(self, frame_count: int, channel_count: int) -> HarmonicFrames:
        """Return arrays for `frame_count` frames of `channel_count` channels."""
        return HarmonicFrames(frame_count, channel_count, self.max_order)

    def fit_frames(
        self, buffer: FrameBuffer, frames: ModelFrames, events: list[TimedEvent]
    ) -> None:
        """Fit the next windows of `buffer` into `frames`."""
        assert isinstance(frames, HarmonicFrames)
        windows = buffer.get_windows(len(frames))[: self._channel_count]
        frames.reset_results(windows, self._threshold)
        for row, is_usable in enumerate(frames.scalars["state"] == ChannelState.OK.value):
            channels = np.flatnonzero(is_usable)
            if not len(channels):
                continue
            signals = windows[channels, row].astype(np.float64, copy=False)
            signals -= signals.sum(axis=1, keepdims=True) / self.window
            frames.variances[row, channels, 0] = np.vecdot(signals, signals) / self.window
            self._demodulator.load_window(signals)
            end_index = buffer.next_end_index + row * self.hop
            angles = self._compute_angles(buffer, end_index)
            if angles is not None and math.isfinite(angles[-1]):
                self._fit_frame(angles, end_index - self.window, frames, (row, channels))
        frames.accumulate_orders()
        self._select_orders(frames)

    def _compute_angles(self, buffer: FrameBuffer, end_index: int) -> Floats | None:
        """Return the shaft angle, in revolutions, at the knots of the window up to `end_index`."""
        shaft, knots, rate = self._shaft, self._demodulator.knots, self.config.rate
        if self._estimator:
            return self._estimator.estimate_angles()
        if shaft.rpm_channel is None:
            return knots * (self._min_rpm / 60 / rate)
        count = self.window + self.history
        samples = buffer.get_samples_before(end_index, count, self._channel_count)
        if len(samples) < self.window:
            return None
        if shaft.pulses:
            return compute_pulse_angles(samples, self.window, knots, shaft.pulses)
        speeds, indices = np.abs(samples), knots.astype(int)
        sums = np.append(0.0, np.add.reduceat(speeds, indices)[:-1].cumsum())
        integral: Floats = sums + (speeds[indices] - speeds[0]) / 2  # the trapezoidal rule
        return integral * (shaft.rpm_scale / 60 / rate)

    def _fit_frame(
        self, angles: Floats, start_index: int, frames: HarmonicFrames, cells: tuple[int, Array]
    ) -> None:
        """Fit the window from sample `start_index` into `frames` at `cells`: a row and channels."""
        window = self.window
        speed = float(angles[-1] - angles[0]) * window / (window - 1)  # revolutions per window
        offset = self._reference.advance_window(angles, start_index)
        fit = None
        if speed * self._spacing >= MIN_CYCLES_PER_WINDOW:
            fit = self._fit_orders(angles, self._orders, speed)
        if self._estimator and self._presence:
            orders = self._evidence_orders
            evidence = fit if orders is self._orders else self._fit_orders(angles, orders, speed)
            if evidence is None or not self._presence.test_frame(evidence.glr):
                self._estimator.reset_track()
                return
            offset = self._reference.correct_drift(offset, orders, evidence)
        shaft_hz = speed * self.config.rate / window
        frames.rpm[cells] = 60 * shaft_hz
        if fit is None:
            return
        (row, channels), count = cells, fit.glr.shape[1]
        orders = self._orders[:count]
        frames.shaft_orders[row, channels, :count] = orders
        frames.peaks_hz[row, channels, :count] = orders * shaft_hz
        frames.amplitudes[row, channels, :count] = fit.amplitudes
        phases = (fit.phases - orders * offset + 0.5) % 1 - 0.5
        frames.phases_deg[row, channels, :count] = 360 * phases
        frames.glr[row, channels, 1 : count + 1] = fit.glr

    def _fit_orders(self, angles: Floats, orders: Floats, speed: float) -> OrderFit | None:
        """Fit those of `orders` that are below the Nyquist limit, or return None if none is."""
        max_speed = max(speed, self._demodulator.compute_speed_range(angles)[1])
        count = orders.searchsorted(MAX_CYCLES_PER_SAMPLE * self.window / max_speed, "right")
        return self._demodulator.fit_orders(angles, orders[:count], speed) if count else None

    def _select_orders(self, frames: HarmonicFrames) -> None:
        """Score each order of `frames` by its EEF, and select the highest."""
        eefs = compute_eef(frames.glr[..., 1:], self._parameter_counts)
        frames.scores[:] = prepend_threshold_score(eefs, eefs, self._threshold)
        frames.scalars["statistic"] = eefs.max(axis=-1)
        frames.scalars["order"] = frames.scores.argmax(axis=-1)
