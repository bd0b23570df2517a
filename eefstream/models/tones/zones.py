"""The zones of the tones model: frequency ranges, each decimated and with its own window.

Zone 0 covers the whole band with the frame's window. Each further zone has a longer window, and
covers the band up to a lower frequency.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eefstream.arrays import Array, Floats
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.framing.geometry import compute_band_bins
from eefstream.models.base import Model
from eefstream.models.decimation_filter import SAMPLES_PER_CYCLE, build_filter, decimate_rows
from eefstream.models.noise_floor import allocate_spectrum
from eefstream.models.tones.line_tracker import LineConfig, LineWorkspace, ZoneSpectra
from eefstream.models.tones.tracks import Scoring

# The lowest zone. The harmonics of a shaft or a diesel engine are a few Hz apart.
_LONGEST_WINDOW_SECONDS, _LOWEST_ZONE_HZ = 2.0, 640.0
_RESOLVING_WINDOW_SECONDS = 0.5  # the default of a low rate, which needs no further zones
_ZONE_RATIO = 4  # of adjacent zones' windows, and of their upper edges
_MIN_DECIMATED_WINDOW = 256  # samples
_MAX_WINDOW = 2**20  # input samples; it bounds the length of the filter
_MAX_SAMPLE = 1e140  # above this magnitude, power overflows

_SCORING = Scoring(tentative_drift=5.0, confirmed_drift=3.0, gain=1.0)
# A long window has few trials per second, so less evidence gives the same rate of false lines.
_LONG_WINDOW_SCORING = Scoring(tentative_drift=4.0, confirmed_drift=3.0, gain=1.7)


def choose_factor(rate: float, high_hz: float) -> int:
    """Return the largest power of 2 by which `rate` can be decimated and keep `high_hz`."""
    return 1 << math.floor(math.log2(max(rate / (SAMPLES_PER_CYCLE * high_hz), 1.0)))


class Zone:
    """Zone `number` of `model`: its band up to `high_hz`, in windows of `window` input samples."""

    def __init__(self, model: Model, number: int, window: int, high_hz: float) -> None:
        rate, band = model.config.rate, model.config.band
        factor = 1
        if model.config.window is None:
            factor = min(choose_factor(rate, high_hz), max(window // _MIN_DECIMATED_WINDOW, 1))
        self.window, self.high_hz = window, high_hz
        self._taps = build_filter(factor) if factor > 1 else np.empty(0)
        self._stride = max(round(window / 4 / model.hop), 1) if number else 1  # in frames
        self._first_frame = math.ceil((window + len(self._taps) - model.window) / model.hop)
        size = window // factor
        is_long = model.config.window is None and window > _LONGEST_WINDOW_SECONDS * rate / 2
        limits = (band[0] if band else 0.0, high_hz)
        start_bin, stop_bin = compute_band_bins(limits, size, rate / factor)
        self.config = LineConfig(
            zone=number,
            window=size,
            hop=max(self._stride * model.hop // factor, 1),
            factor=factor,
            centre_offset=(window + len(self._taps)) / 2,
            max_lines=model.max_order,
            start_bin=start_bin,
            stop_bin=stop_bin,
            bin_width_hz=rate / window,
            scoring=_LONG_WINDOW_SCORING if is_long else _SCORING,
        )
        # Noise peaks start tentative tracks in proportion to the number of bins.
        self.max_tracks = 2 * model.max_order + size // 32
        self.workspace = LineWorkspace(
            spectrum=allocate_spectrum(size),
            is_free=np.zeros(size // 2, np.uint8),
            priorities=np.zeros(self.max_tracks, np.uint8),
        )
        self.tail_length = size if factor > 1 else 0
        """The number of decimated samples that are kept between calls of `read_samples`."""
        self.history = window - model.window
        """The number of input samples before a frame's window that are read."""
        if factor > 1:
            self.history = len(self._taps) + factor + min(model.hop, window)

    def read_samples(
        self, buffer: FrameBuffer, frame_count: int, tail: Floats, previous_frame: int
    ) -> Floats:
        """Return the decimated samples (channels, n) for the next `frame_count` frames of `buffer`.

        They start one window of the zone before the first frame's end. `tail` (channels, at
        least `tail_length`) has those up to the end of frame `previous_frame`, and is updated.
        """
        factor, size, offset = self.config.factor, self.config.window, buffer.column_offset
        start = buffer.next_end_index // factor - size
        stop = (buffer.next_end_index + buffer.hop * (frame_count - 1)) // factor
        if factor == 1:
            return buffer.samples[:, start + offset : stop + offset]
        tail = tail[:, :size]
        samples = np.full((len(tail), stop - start), np.nan)
        first = max((buffer.next_end_index - buffer.hop) // factor, start)
        if buffer.frame_number == 0:
            first = max(start, 0)
        elif previous_frame == buffer.frame_number - 1:  # otherwise samples were lost
            samples[:, : first - start] = tail[:, size - (first - start) :]
        outputs = np.empty((len(tail), stop - first))
        column = (first + 1) * factor - len(self._taps) + offset
        decimate_rows(buffer.samples, column, self._taps, factor, outputs)
        samples[:, first - start :] = outputs
        tail[:] = samples[:, -size:]
        return samples

    def compute_spectra(self, samples: Floats, buffer: FrameBuffer, is_valid: Array) -> ZoneSpectra:
        """Transform the windows that are due in `samples`, one channel of `read_samples`.

        `is_valid` (frames,) is false for each of the next frames of `buffer` that has a gap.
        """
        factor, size = self.config.factor, self.config.window
        first = (self._first_frame - buffer.frame_number) % self._stride
        frames = np.arange(first, len(is_valid), self._stride)
        end_indices = (buffer.next_end_index + buffer.hop * frames) // factor
        offsets = end_indices - buffer.next_end_index // factor
        windows = sliding_window_view(samples, size)
        if len(frames) and self._stride * buffer.hop % factor == 0:  # a slice needs no copy
            windows = windows[offsets[0] :: self.config.hop]
        else:
            windows = windows[offsets]
        dfts = np.fft.rfft(windows).view(np.float64)
        is_finite = np.abs(dfts[:, :4]).max(axis=1) < _MAX_SAMPLE * size
        rows = np.full(len(is_valid), -1)
        rows[frames] = np.where(is_finite & is_valid[frames], np.arange(len(frames)), -1)
        return ZoneSpectra(dfts, end_indices, rows)


def build_zones(model: Model) -> list[Zone]:
    """Return the zones of `model`, by ascending window. A window that the user gave is the only."""
    rate = model.config.rate
    low_hz, band_high_hz = model.config.band or (0.0, rate / 2)
    layouts = []
    is_resolving = model.config.band is None and model.window >= _RESOLVING_WINDOW_SECONDS * rate
    if model.config.window is None and not is_resolving:
        window, high_hz = 2 ** round(math.log2(_LONGEST_WINDOW_SECONDS * rate)), _LOWEST_ZONE_HZ
        while window > model.window:
            if high_hz > low_hz and window <= _MAX_WINDOW:
                layouts.append((window, min(high_hz, band_high_hz)))
            window, high_hz = window // _ZONE_RATIO, high_hz * _ZONE_RATIO
    layouts.append((model.window, min(band_high_hz, rate)))
    return [Zone(model, number, *layout) for number, layout in enumerate(reversed(layouts))]
