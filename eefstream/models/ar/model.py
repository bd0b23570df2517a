"""The AR model of a stream."""

import math
from functools import partial
from typing import Any

import numpy as np

from eefstream.arrays import Floats, allocate_aligned_zeros
from eefstream.errors import check_input
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.framing.geometry import resolve_hop, resolve_window
from eefstream.kernels.thread_pool import map_channel_ranges
from eefstream.models.ar.ceiling import MAX_AUTOMATIC_ORDER, Ceiling
from eefstream.models.ar.config import ArOptions, build_ar_config, compute_effective_length
from eefstream.models.ar.decimation import Decimator, choose_factor
from eefstream.models.ar.engine import NO_LAG_SUMS, NO_TABLE, UNIT_WEIGHTS, fit_windows
from eefstream.models.ar.frames import ArFrames
from eefstream.models.ar.lag_sums import build_row_weights, count_lags, get_summary_size
from eefstream.models.base import Model, ModelConfig
from eefstream.models.frames import FRAME_RESULT, ModelFrames
from eefstream.records import TimedEvent

MAX_STATE_BYTES = 2**31

_MIN_DECIMATED_LENGTH = 64


class ArModel(Model):
    """Least-squares AR fits of every order. It keeps each channel's lag sums between frames."""

    option_defaults = ArOptions._field_defaults
    tests_white_noise = uses_band = True
    state_names = ("_lag_sums", "_fitted_count", "_ceiling")

    def __init__(self, config: ModelConfig, **keywords: Any) -> None:
        super().__init__(config)
        options = ArOptions(**keywords)
        self.detector_window = self.window
        factor = self._choose_decimation(options.forget)
        if config.window is None and factor > 1:
            self.window = factor * resolve_window(config.rate / factor, None, config.max_order)
            self.hop = resolve_hop(config.rate, config.hop, self.window)
        self.effective_length = compute_effective_length(self.window, options.forget)
        self._rate, self._is_forgetting = config.rate / factor, options.forget is not None
        options = options._replace(forget=options.forget and options.forget**factor)
        self._configure_fit(self.window // factor, self.hop // factor, options)
        margin = count_lags(self.max_order)
        lead = self._full_config.hop if self._is_forgetting else 0
        self._decimator = Decimator(factor, lead, margin) if factor > 1 else None
        self.history = self._decimator.history if self._decimator else margin + lead
        self._weights = build_row_weights(self._full_config.forget)
        self._fitted_count = 0

    def _choose_decimation(self, forget: float | None) -> int:
        """Return the factor for the band. Given lengths stay whole, and long enough."""
        config = self.config
        if config.band is None:
            return 1
        length = math.inf if config.window is None else self.window
        if forget is not None:
            length = min(length, compute_effective_length(self.window, forget))
        multiple = 0 if config.window is None else self.window
        if config.window is not None or config.hop is not None:
            multiple = math.gcd(multiple, self.hop)
        min_length = max(_MIN_DECIMATED_LENGTH, 3 * (config.max_order or 0) + 1)
        return choose_factor(config.rate, config.band[1], length / min_length, multiple)

    def _configure_fit(self, window: int, hop: int, options: ArOptions) -> None:
        """Set the orders and the kernel's settings, for `window` and `hop` after decimation."""
        if self.config.max_order is None:
            limit = min(window, compute_effective_length(window, options.forget)) // 3
            self.max_order = min(limit, MAX_AUTOMATIC_ORDER)
            self._min_ceiling = min(32 if window >= 2048 else 16 if window >= 256 else 8, limit)
            # Higher orders add next to nothing to the white-noise test's false alarms.
            self.white_noise_order = min(limit, 32)
        else:
            self.max_order = self._min_ceiling = self.white_noise_order = self.config.max_order
        validated = build_ar_config(window, hop, self.white_noise_order, options)
        self._full_config = self._fit_config = validated._replace(max_order=self.max_order)

    def allocate_state(self, channel_count: int) -> None:
        """Allocate the lag sums of `channel_count` channels."""
        summary_count, window, hop = 2, self._full_config.window, self._full_config.hop
        if not self._is_forgetting and hop < window:
            summary_count += (window - self._min_ceiling) // hop
        size = summary_count * get_summary_size(self.max_order)
        check_input(
            8 * channel_count * size <= MAX_STATE_BYTES,
            f"{channel_count} channels with {self.window // self.hop} hops per window need over "
            f"{MAX_STATE_BYTES >> 30} GB: use a longer hop",
        )
        self._lag_sums = allocate_aligned_zeros(channel_count, size)
        self._ceiling = None
        if self._min_ceiling < self.max_order:
            # Each new ceiling restarts the sums, which exponential weights would notice.
            can_fall = not self._is_forgetting
            self._ceiling = Ceiling(self._min_ceiling, self.max_order, channel_count, can_fall)

    def allocate_frames(self, frame_count: int, channel_count: int) -> ArFrames:
        """Return uninitialised arrays for `frame_count` frames of `channel_count` channels."""
        shape = frame_count, channel_count
        return ArFrames(shape, self._full_config, self._rate, self.config.coefficients)

    def fit_frames(
        self, buffer: FrameBuffer, frames: ModelFrames, events: list[TimedEvent]
    ) -> None:
        """Fit the next windows of `buffer` into `frames`."""
        assert isinstance(frames, ArFrames)
        if self._decimator:
            buffer = self._decimator.decimate_windows(buffer, len(frames))
        self._fit_rows(buffer, frames, 0)
        ceiling, results, row = self._ceiling, frames.scalars, -1
        if ceiling is None:
            return
        while (row := ceiling.find_probe_row(results, buffer.frame_number, row + 1)) < len(results):
            previous = ceiling.order
            ceiling.apply_probe(
                buffer.frame_number + row, results[row], self._probe_row(buffer, row)
            )
            if ceiling.order != previous:
                self._fitted_count = 0  # the sums start again
                self._fit_rows(buffer, frames, row)

    def _fit_rows(self, buffer: FrameBuffer, frames: ArFrames, start_row: int) -> None:
        """Fit `frames` from `start_row` on, under the present ceiling."""
        if self._ceiling and self._ceiling.order != self._fit_config.max_order:
            self._fit_config = self._full_config._replace(max_order=self._ceiling.order)
        variances, glr, filters = frames.allocate_tables(start_row, self._fit_config.max_order)
        results = frames.scalars[start_row:] if start_row else frames.scalars
        arguments = (
            self._fit_config,
            self._weights,
            self._lag_sums,
            self._fitted_count,
            buffer.samples,
            buffer.start_column + start_row * self._full_config.hop,
            (results, variances, glr, NO_TABLE, filters),
        )
        channel_count, thread_count = len(self._lag_sums), buffer.count_threads(len(results))
        if thread_count == 1:  # the indirection would add 5 % to a push of one hop
            fit_windows(*arguments, 0, channel_count)
        else:
            map_channel_ranges(partial(fit_windows, *arguments), channel_count, thread_count)
        self._fitted_count += len(results)

    def _probe_row(self, buffer: FrameBuffer, row: int) -> Floats:
        """Return the scores (channels, orders) of all orders, for the window of `row` alone."""
        channel_count = len(self._lag_sums)
        variances, glr, scores = np.empty((3, 1, channel_count, self.max_order + 1))
        fit_windows(
            self._full_config._replace(hop=self._full_config.window, forget=1.0),
            UNIT_WEIGHTS,
            NO_LAG_SUMS,
            0,
            buffer.samples,
            buffer.start_column + row * self._full_config.hop,
            (np.empty((1, channel_count), FRAME_RESULT), variances, glr, scores, NO_TABLE),
            0,
            channel_count,
        )
        return scores[0]
