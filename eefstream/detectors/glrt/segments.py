"""Segments of received samples, and the coarse features that tell operating states apart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.detectors.base import DetectorConfig
from eefstream.detectors.glrt.signal_quality import MAX_MAGNITUDE
from eefstream.framing.frame_buffer import FrameBuffer

_SEGMENT_SECONDS = 0.25
_MAX_PROCESS_RATE = 10.0  # Hz: at or below it, states differ in their means alone
_PROCESS_LENGTH, _MIN_SPECTRAL_LENGTH, _MAX_LENGTH = 4, 64, 2**16  # samples
_MAX_BAND_COUNT, _MIN_BAND_BINS = 24, 8
_RELATIVE_POWER_FLOOR = 1e-8  # of the mean over the bins, so that empty bands are steady
_LEVEL_RESOLUTION_DB = 2.0
_RESOLUTION_QUANTA = 2.0


@dataclass
class Segment:
    """Consecutive received samples. The last two fields have shape (channels, features)."""

    samples: Floats  # shape (channels, length)
    indices: Array  # of the samples; a jump is a gap
    features: Floats  # NaN for a channel that misses a sample
    resolutions: Floats  # the smallest difference of each feature that can separate two states


class Segmenter:
    """Divides a stream with `config` and `channel_count` channels into segments.

    The features are the mean, unless a band is set, and levels in dB. They are part of the
    background file's format.
    """

    state_names = ("_samples", "_indices")

    def __init__(self, config: DetectorConfig, channel_count: int) -> None:
        self._has_mean = config.band is None
        self._has_levels = config.rate > _MAX_PROCESS_RATE or not self._has_mean
        self.length = _PROCESS_LENGTH
        if self._has_levels:
            length = 2 ** round(math.log2(_SEGMENT_SECONDS * config.rate))
            self.length = min(max(length, _MIN_SPECTRAL_LENGTH), _MAX_LENGTH)
        self._edges = _choose_band_edges(config, self.length)
        self.feature_count = int(self._has_mean) + (len(self._edges) if self._has_levels else 0)
        self._samples, self._indices = np.empty((channel_count, 0)), np.empty(0, np.int64)

    def split_block(
        self, buffer: FrameBuffer, start_index: int
    ) -> Iterator[tuple[int, tuple[Floats, Array] | None]]:
        """Divide the samples of `buffer` from `start_index` on at the ends of segments.

        Yield the end index of each part, with the samples and indices of the segment that it
        completes, or None.
        """
        columns = slice(start_index + buffer.column_offset, buffer.end_index + buffer.column_offset)
        block = buffer.samples[: len(self._samples), columns]
        is_valid = np.abs(block) < MAX_MAGNITUDE
        received = np.flatnonzero(is_valid.any(axis=0))
        samples = np.hstack([self._samples, np.where(is_valid, block, np.nan)[:, received]])
        indices = np.concatenate([self._indices, start_index + received])
        complete_count = len(indices) - len(indices) % self.length
        self._samples = samples[:, complete_count:].copy()
        self._indices = indices[complete_count:].copy()
        for start in range(0, complete_count, self.length):
            part = slice(start, start + self.length)
            yield int(indices[part][-1]) + 1, (samples[:, part].copy(), indices[part].copy())
        yield buffer.end_index, None

    def measure_segment(self, samples: Floats, indices: Array, quanta: Floats) -> Segment:
        """Return the segment of `samples` at `indices`. `quanta` are the channels' code steps."""
        means = samples.mean(axis=1, keepdims=True)
        features, resolutions = [], []
        if self._has_mean:
            features.append(means)
            resolution = np.maximum(samples.std(axis=1), _RESOLUTION_QUANTA * quanta)
            resolutions.append(resolution[:, None])
        if self._has_levels:
            levels = self._compute_levels(samples - means)
            features.append(levels)
            resolutions.append(np.full(levels.shape, _LEVEL_RESOLUTION_DB))
        return Segment(samples, indices, np.hstack(features), np.hstack(resolutions))

    def _compute_levels(self, centred: Floats) -> Floats:
        """Return the level of each band in dB, and then the mean level of all bins."""
        power = np.abs(np.fft.rfft(centred * _build_taper(self.length)) / self.length) ** 2
        power += _RELATIVE_POWER_FLOOR * power.mean(axis=1, keepdims=True) + 1e-300
        widths = np.diff(self._edges)
        sums = np.add.reduceat(power[:, : self._edges[-1]], self._edges[:-1], axis=1)
        levels = 10 * np.log10(sums / widths)
        return np.column_stack([levels, (levels * widths).sum(axis=1) / widths.sum()])


@cache
def _build_taper(length: int) -> Floats:
    return np.hanning(length)


def _choose_band_edges(config: DetectorConfig, length: int) -> Array:
    """Return the bins that bound bands of about equal relative width, for `length` samples."""
    low, high = config.band or (0.0, config.rate / 2)
    stop = min(max(math.ceil(high * length / config.rate), 2), length // 2)
    start = min(max(int(low * length / config.rate), 1), stop - 1)
    edges = [start]
    for edge in np.geomspace(start, stop, _MAX_BAND_COUNT + 1).astype(int).tolist():
        if edges[-1] + _MIN_BAND_BINS <= edge <= stop - _MIN_BAND_BINS:
            edges.append(edge)
    return np.array([*edges, stop])
