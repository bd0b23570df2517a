"""Tests whether a channel has returned to its state before a lasting change.

The detector adopts a lasting change as its background, so that it finds further changes. The
earlier state is kept here as a few levels: a mean, or the powers in dB of up to 8 sub-bands.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from eefstream.arrays import Floats
from eefstream.framing.frame_buffer import FrameBuffer

_MAX_CELL_COUNT, _MIN_CELL_BINS = 8, 8
_MIN_TOLERANCE_DB, _MAX_TOLERANCE_DB = 0.5, 3.0
_BIN_SPREAD_DB = 6.0  # of one bin's power, allowing for the correlation of tapered bins
_MIN_BLOCK_SECONDS, _MIN_BLOCK_SAMPLES, _MAX_BLOCK_SEGMENTS = 1.0, 8, 64
_MIN_SPECTRAL_SEGMENTS = 4
_CONFIRMING_BLOCK_COUNT = 2  # a signal that only passes through its old state has not recovered
_MAX_TRANSFORM_WINDOWS, _MAX_TRANSFORM_SIZE = 8, 8192


@lru_cache(maxsize=16)
def _build_spectrum_tables(size: int) -> tuple[Floats, Floats]:
    """Return the Hann taper, and each bin's factor from a differenced periodogram to power."""
    gains = 4 * np.sin(np.pi * np.arange(size // 2 + 1).clip(1) / size) ** 2
    return np.hanning(size + 1)[:-1], 16 / (3 * size**2 * gains)


def _compute_cell_powers(x: Floats, size: int, edges: tuple[int, ...]) -> Floats:
    """Return the mean power between the bins `edges`, in segments of `size` samples of `x`.

    As in the detector, the signal is differenced so that low frequencies do not leak.
    """
    (taper, factors), differences = _build_spectrum_tables(size), x[1:] - x[:-1]
    starts = range(0, len(differences) - size + 1, size // 2)
    powers = sum(abs(np.fft.rfft(differences[n : n + size] * taper)) ** 2 for n in starts)
    return np.add.reduceat(powers * factors, edges)[:-1] / len(starts)


def _to_decibels(powers: Floats) -> Floats:
    return 10 * np.log10(powers + 1e-300)


def _compute_distance(levels: Floats, reference: Floats) -> float:
    differences = levels - reference
    return math.sqrt(differences @ differences / len(differences))


@dataclass
class RecoveryTest:
    """Compares the mean of each `block_segments` segments of `size` samples with `reference`."""

    channel: int
    start: int  # the sample index of the change's onset
    kind: str
    direction: float  # positive for a rise
    reference: Floats
    tolerance: float
    size: int
    block_segments: int
    edges: tuple[int, ...]  # of the sub-bands in bins; empty for a change of value
    next_index: int  # the start of the next segment
    skipped_count: int = 0  # samples between segments, where a block needs few of them
    block_sum: Any = 0.0
    segment_count: int = 0
    matching_block_count: int = 0

    @property
    def confirmation_length(self) -> int:
        """The most samples from a return to the earlier state until it is confirmed."""
        return (
            (_CONFIRMING_BLOCK_COUNT + 1) * self.block_segments * (self.size + self.skipped_count)
        )

    def find_recovery(self, buffer: FrameBuffer, end_index: int) -> int | None:
        """Test the samples before `end_index`. Return the index at which recovery is confirmed."""
        # The index jumps over the part of a long gap that is only counted.
        self.next_index = max(self.next_index, buffer.append_index - self.size)
        while self.next_index + self.size <= end_index:
            end = self.next_index + self.size
            x = buffer.get_samples_before(end, self.size + 1, self.channel)
            if len(x) <= self.size:  # start again after the last missing sample
                self.next_index = end - len(x) + 1
                continue
            self.next_index = end + self.skipped_count
            if self._add_segment(x):
                return end
        return None

    def is_same_feature(self, other: "RecoveryTest") -> bool:
        """Return whether this test would see the change that `other` follows."""
        if not (self.edges and other.edges):
            return self.edges == other.edges
        centre = (other.edges[0] + other.edges[-1]) / 2 * self.size / other.size
        is_resolved = self.kind == "tone" or other.kind != "tone"
        return is_resolved and self.edges[0] - 2 <= centre <= self.edges[-1] + 2

    def _add_segment(self, x: Floats) -> bool:
        levels = _compute_cell_powers(x, self.size, self.edges) if self.edges else x[1:].mean()
        self.block_sum, self.segment_count = self.block_sum + levels, self.segment_count + 1
        if self.segment_count < self.block_segments:
            return False
        levels = self.block_sum / self.segment_count
        self.block_sum, self.segment_count = 0.0, 0
        distance = _compute_distance(_to_decibels(levels) if self.edges else levels, self.reference)
        self.matching_block_count = (
            self.matching_block_count + 1 if distance <= self.tolerance else 0
        )
        return self.matching_block_count >= _CONFIRMING_BLOCK_COUNT


@dataclass
class LastingChange:
    """One channel's lasting change, as its event describes it. Lengths are in samples."""

    channel: int
    start: int
    end: int  # the index of the sample after `recent`
    rate: float  # Hz
    window: int
    first_fields: dict[str, Any]  # of the alarm, which predates any adoption
    fields: dict[str, Any]  # of the detection
    earlier: Floats  # samples before the onset, if the buffer still had them
    recent: Floats

    def create_recovery_test(self) -> RecoveryTest | None:
        """Return the test of this change, or None if the earlier state is not known."""
        if len(self.recent) < 2:
            return None
        if self.fields["kind"] in ("mean_up", "mean_down"):
            return self._create_value_test()
        is_same_kind = self.first_fields["kind"] == self.fields["kind"]
        fields = self.first_fields if is_same_kind else self.fields
        has_samples = len(self.earlier) > 2 * self.window < len(self.recent)
        if has_samples and not self._is_onset_late(fields):
            size, edges = self._choose_cells(self.fields, _MAX_CELL_COUNT)
            if size == self.window:
                reference = _to_decibels(_compute_cell_powers(self.earlier, size, edges))
                return self._create_spectral_test(size, edges, reference)
        if fields.get("level_db") is None:
            return None
        reference = np.array([fields["level_db"] - fields["snr_db"]])
        return self._create_spectral_test(*self._choose_cells(fields, 1), reference)

    def _is_onset_late(self, fields: dict[str, Any]) -> bool:
        """Return whether `earlier` already has the level of the event that `fields` describe.

        A change in the pause before a burst leaves no step at which to pick its onset.
        """
        if fields["kind"] not in ("level_up", "level_down") or fields.get("level_db") is None:
            return False
        size, edges = self._choose_cells(fields, 1)
        if size != self.window:
            return False
        level_db = _to_decibels(_compute_cell_powers(self.earlier, size, edges))[0]
        return bool(abs(level_db - fields["level_db"]) < 0.5 * abs(fields["snr_db"]))

    def _choose_cells(self, fields: dict[str, Any], max_count: int) -> tuple[int, tuple[int, ...]]:
        """Return a transform size that resolves the band of `fields`, and the sub-bands' edges."""
        low, high = fields.get("low_hz", 0.0) / self.rate, fields.get("high_hz", 0.0) / self.rate
        size, high = self.window, high or 0.5
        if 0 < (high - low) * size < 0.75:
            size = min(max(_MAX_TRANSFORM_WINDOWS * size, 512), _MAX_TRANSFORM_SIZE)
        start = min(max(math.ceil(low * size - 0.25), 1), size // 2 - 1)
        stop = min(max(math.ceil(high * size - 0.25), start + 1), size // 2)
        count = min(max((stop - start) // _MIN_CELL_BINS, 1), max_count)
        return size, tuple(np.linspace(start, stop, count + 1).astype(int).tolist())

    def _create_value_test(self) -> RecoveryTest:
        before, spread = self.fields["value_before"], float(np.diff(self.recent).std())
        change = self.fields["value_after"] - before
        tolerance = min(max(2 * spread, 0.15 * abs(change)), 0.4 * abs(change))
        needed_length = (3 * spread / tolerance) ** 2 if tolerance else 0.0
        length = max(needed_length, _MIN_BLOCK_SAMPLES, _MIN_BLOCK_SECONDS * self.rate)
        size = int(min(length, self.window))
        return self._build_test(change, np.array([before]), tolerance, size, length / size, ())

    def _create_spectral_test(
        self, size: int, edges: tuple[int, ...], reference: Floats
    ) -> RecoveryTest:
        change_db, direction = 0.0, self.fields.get("snr_db", 0.0)
        if len(self.recent) > size:
            levels = _to_decibels(_compute_cell_powers(self.recent, size, edges))
            change_db = _compute_distance(levels, reference)
            direction = direction or float(np.mean(levels - reference))
        # `recent` can already contain the return.
        if len(reference) == 1 or self.fields["kind"] != "shape":
            change_db = max(change_db, abs(direction))
        tolerance = min(max(0.5 * change_db, _MIN_TOLERANCE_DB), _MAX_TOLERANCE_DB)
        needed_count = (2 * _BIN_SPREAD_DB / tolerance) ** 2 / (edges[1] - edges[0])
        available_count = _MIN_BLOCK_SECONDS * self.rate / size
        segment_count = max(needed_count, min(available_count, _MIN_SPECTRAL_SEGMENTS))
        test = self._build_test(direction, reference, tolerance, size, segment_count, edges)
        test.skipped_count = max(int(size * (available_count / test.block_segments - 1)), 0)
        return test

    def _build_test(
        self,
        direction: float,
        reference: Floats,
        tolerance: float,
        size: int,
        segment_count: float,
        edges: tuple[int, ...],
    ) -> RecoveryTest:
        return RecoveryTest(
            channel=self.channel,
            start=self.start,
            kind=self.fields["kind"],
            direction=direction,
            reference=reference,
            tolerance=tolerance,
            size=size,
            block_segments=min(math.ceil(segment_count), _MAX_BLOCK_SEGMENTS),
            edges=edges,
            next_index=self.end,
        )
