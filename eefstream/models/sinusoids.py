"""What the tones and harmonics models share: their limits, and their result arrays."""

import math

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.errors import check_input
from eefstream.kernels.jit import compile_kernel
from eefstream.models.ar.config import MAX_MODEL_ORDER
from eefstream.models.base import Model, ModelConfig
from eefstream.models.frames import ModelFrames
from eefstream.states import ChannelState

_MIN_WINDOW, MAX_WINDOW = 128, 2**18  # samples
MAX_HOPS_PER_WINDOW = 64
# Of a window's peak-to-peak value. Outside these limits its power underflows or overflows.
_MIN_RANGE, _MAX_RANGE = 1e-140, 1e140


@compile_kernel
def _reset_scalars(scalars: Array, ranges: Floats, window: int, threshold: float) -> None:
    for frame in range(scalars.shape[0]):
        for channel in range(scalars.shape[1]):
            result, sample_range = scalars[frame, channel], ranges[frame, channel]
            result["statistic"], result["order"], result["is_exact"] = 0.0, 0, False
            result["threshold"], result["sample_count"] = threshold, window
            if not sample_range < _MAX_RANGE:  # also for NaN
                result["state"] = ChannelState.GAP.value
            elif sample_range > _MIN_RANGE:
                result["state"] = ChannelState.OK.value
            else:
                result["state"] = ChannelState.FLAT.value


@compile_kernel
def _accumulate_orders(amplitudes: Floats, variances: Floats, glr: Floats) -> None:
    for frame in range(glr.shape[0]):
        for channel in range(glr.shape[1]):
            total, explained = variances[frame, channel, 0], 0.0
            for order in range(glr.shape[2]):
                if order:
                    glr[frame, channel, order] += glr[frame, channel, order - 1]
                    amplitude = amplitudes[frame, channel, order - 1]
                    explained += 0.0 if math.isnan(amplitude) else amplitude * amplitude / 2
                variances[frame, channel, order] = total - explained if total > explained else 0.0


class SinusoidFrames(ModelFrames):
    """Frames that list sinusoids. `peaks_hz` and `amplitudes` are padded with NaN."""

    columns: tuple[str, ...] = ("peaks_hz", "amplitudes")
    order_unit = "lines"

    def __init__(self, frame_count: int, channel_count: int, max_order: int) -> None:
        super().__init__(frame_count, channel_count, max_order)
        self._scores = np.empty_like(self.glr)
        self._peaks_hz = np.empty((frame_count, channel_count, max_order))
        self.amplitudes = np.empty_like(self._peaks_hz)
        """The amplitude at each of `peaks_hz`."""

    @property
    def scores(self) -> Floats:
        """The score of each order. The highest wins."""
        return self._scores

    @property
    def peaks_hz(self) -> Floats:
        """The frequency of each line or shaft order, ascending."""
        return self._peaks_hz

    def reset_results(self, windows: Floats, threshold: float) -> None:
        """Set every frame to order 0, with the state of its samples and `threshold`.

        `windows` has the shape (channels, frames, window).
        """
        with np.errstate(invalid="ignore", over="ignore"):
            ranges = np.ascontiguousarray((windows.max(axis=-1) - windows.min(axis=-1)).T)
        _reset_scalars(self.scalars, ranges, windows.shape[-1], threshold)
        self.variances[:] = self.glr[:] = self._scores[:] = 0.0
        self._peaks_hz[:] = self.amplitudes[:] = np.nan

    def accumulate_orders(self) -> None:
        """Derive the results of each order from those of its sinusoids, in place.

        Beforehand, `glr` has each sinusoid's own GLR, and `variances` is set for order 0 only.
        """
        _accumulate_orders(self.amplitudes, self.variances, self.glr)


class SinusoidModel(Model):
    """A model of sinusoids. Without `config.max_order`, it fits up to `default_max_order`."""

    def __init__(self, config: ModelConfig, default_max_order: int) -> None:
        super().__init__(config)
        window, hop = self.window, self.hop
        check_input(
            _MIN_WINDOW <= window <= MAX_WINDOW,
            f"window must be {_MIN_WINDOW} to {MAX_WINDOW:,} samples for tones and harmonics, "
            f"got {window:,}",
        )
        check_input(
            MAX_HOPS_PER_WINDOW * hop >= window,
            f"hop must be at least window / {MAX_HOPS_PER_WINDOW} = "
            f"{window / MAX_HOPS_PER_WINDOW:g} samples for tones and harmonics, got {hop}",
        )
        default, limit = min(default_max_order, window // 8), min(window // 3, MAX_MODEL_ORDER)
        self.max_order = default if config.max_order is None else config.max_order
        check_input(
            1 <= self.max_order <= limit,
            f"max_order must be 1 to {limit} for a window of {window:,} samples, "
            f"got {self.max_order}",
        )
