"""Finds the operating states of a stream, and learns each from its own samples alone.

Segments are collected in batches. A batch is divided into steady runs at the steps of any
feature, so a drift divides nothing. Each run joins the state that it matches, or starts one.
"""

from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eefstream.arrays import Array, Floats
from eefstream.detectors.glrt.background import SavedProfile, SavedState
from eefstream.detectors.glrt.background_state import (
    export_channel,
    export_constant_channel,
    find_learned_channels,
)
from eefstream.detectors.glrt.kernel import scan_channels
from eefstream.detectors.glrt.segments import Segment
from eefstream.detectors.glrt.state import SEASON_DAYS, allocate_channels
from eefstream.detectors.trigger import TRIGGER

MAX_STATES = 8

# Lengths are in segments.
_BATCH_LENGTH, _MIN_BATCH_LENGTH = 512, 128
_MAX_BATCH_VALUES = 2**22
_MEAN_LENGTH, _STEP_LAG = 4, 12  # a step is the difference of two means that are a lag apart
_SCALE_LENGTH = 64  # on each side of a step, over which the usual step is measured
_MIN_RUN_LENGTH, _MIN_STATE_LENGTH = 10, 20
_MAX_TRANSIENT_LENGTH = 20  # an interruption of one state that is learned as part of it
_MAX_CANDIDATES = 2 * MAX_STATES

_STEP_RATIO = 7.0  # to the median step: 4.7 standard deviations of Gaussian noise
_TOLERANCE_SIGMAS = 3.0
_MAX_WANDER_FACTOR = 4.0
_PADDING = 64  # columns of NaN on each side of the samples that the kernel reads


@dataclass
class _Moments:
    """The statistics of `count` segments' features. Arrays have shape (channels, features)."""

    count: int
    means: Floats
    variances: Floats
    semivariances: Floats  # half the mean squared difference of consecutive segments
    resolutions: Floats

    def merge_moments(self, other: "_Moments") -> None:
        self.count += other.count
        weight, difference = other.count / self.count, other.means - self.means
        self.means += weight * difference
        self.variances += weight * (other.variances - self.variances + (1 - weight) * difference**2)
        self.semivariances += weight * (other.semivariances - self.semivariances)
        self.resolutions += weight * (other.resolutions - self.resolutions)

    def compute_tolerances(self) -> Floats:
        """A feature that wanders has shown only part of its range, so its tolerance is wider."""
        wander = np.sqrt(self.variances) / np.sqrt(self.semivariances + 1e-300)
        spreads = np.sqrt(self.variances) * np.clip(wander, 1.0, _MAX_WANDER_FACTOR)
        return np.maximum(_TOLERANCE_SIGMAS * spreads, np.maximum(self.resolutions, 1e-150))

    def measure_distance(self, other: "_Moments") -> float:
        """Return the largest difference of a feature's means, in tolerances."""
        tolerances = np.maximum(self.compute_tolerances(), other.compute_tolerances())
        return float(np.max(np.abs(self.means - other.means) / tolerances))

    def export_profile(self) -> SavedProfile:
        return SavedProfile(self.means.tolist(), self.compute_tolerances().tolist())


@dataclass
class _Candidate:
    """A state that may prove too short to learn. `states` and `vectors` are the kernel's."""

    moments: _Moments
    states: Array
    vectors: Array
    first_values: Floats
    is_constant: Array  # by channel
    duration: float = 0.0  # in segments, with its half of the transitions beside it


def _measure_moments(segments: list[Segment]) -> _Moments:
    features = np.array([segment.features for segment in segments])
    return _Moments(
        count=len(segments),
        means=features.mean(axis=0),
        variances=features.var(axis=0),
        semivariances=np.mean(np.diff(features, axis=0) ** 2, axis=0) / 2,
        resolutions=np.mean([segment.resolutions for segment in segments], axis=0),
    )


def _find_steady_runs(segments: list[Segment]) -> list[slice]:
    """Return the ranges of `segments` in which no feature steps by much more than is usual."""
    count, margin = len(segments), (_STEP_LAG + _MEAN_LENGTH) // 2
    features = np.array([segment.features.ravel() for segment in segments]).T
    resolutions = np.array([segment.resolutions.ravel() for segment in segments]).T
    is_step = np.zeros(count, bool)
    for values, resolution in zip(features, resolutions, strict=True):
        means = sliding_window_view(np.pad(values, margin, "reflect"), _MEAN_LENGTH).mean(axis=1)
        steps = np.abs(means[_STEP_LAG:] - means[:-_STEP_LAG])[:count]
        windows = sliding_window_view(np.pad(steps, _SCALE_LENGTH, "reflect"), _SCALE_LENGTH)
        medians = np.median(windows, axis=1)
        # The noisier side sets the scale, because states can differ in noise too.
        usual_steps = np.maximum(medians[:count], medians[-count:])
        is_step |= steps > np.maximum(_STEP_RATIO * usual_steps, resolution)
    edges = np.flatnonzero(np.diff(np.concatenate([[True], is_step, [True]]))).reshape(-1, 2)
    return [slice(start, stop) for start, stop in edges.tolist() if stop - start >= _MIN_RUN_LENGTH]


class StateLearner:
    """Learns operating states with the kernel's `configs`, in LEARN mode, and its `tables`.

    `empty_frames` are the kernel's `frames` and `results`, both without rows.
    """

    state_names = ("_batch", "_candidates", "_moments")

    def __init__(
        self, configs: Array, tables: tuple[Array, Array, Array], empty_frames: tuple[Array, Array]
    ) -> None:
        self._configs, self._tables, self._empty_frames = configs, tables, empty_frames
        self.clear_states()

    def clear_states(self) -> None:
        """Forget all segments."""
        self._batch: list[Segment] = []
        self._candidates: list[_Candidate] = []
        self._moments: _Moments | None = None  # of all segments

    def add_segment(self, segment: Segment) -> None:
        """Learn from `segment`, unless one of its channels misses a sample."""
        if np.isnan(segment.features).any():
            return
        self._batch.append(segment)
        max_length = max(_MAX_BATCH_VALUES // segment.samples.size, _MIN_BATCH_LENGTH)
        if len(self._batch) >= min(max_length, _BATCH_LENGTH):
            self._learn_batch(self._candidates)
            self._moments, self._batch = self._compute_total_moments(), []

    def export_profile(self) -> SavedProfile | None:
        """Return the profile of all segments as one state, or None if there are too few."""
        moments = self._compute_total_moments()
        return moments.export_profile() if moments else None

    def export_states(self, min_count: int, quanta: Floats) -> list[SavedState]:
        """Return the states of at least `min_count` samples, the most frequent first.

        `quanta` are the channels' code steps, which a constant channel cannot show.
        """
        candidates, config = deepcopy(self._candidates), self._configs[0]
        self._learn_batch(candidates)
        learned = [
            candidate
            for candidate in sorted(candidates, key=lambda candidate: -candidate.duration)
            if candidate.moments.count >= _MIN_STATE_LENGTH
            and np.all(candidate.is_constant | find_learned_channels(candidate.states, min_count))
        ][:MAX_STATES]
        total_duration = sum(candidate.duration for candidate in learned)
        return [
            SavedState(
                share=round(candidate.duration / total_duration, 4),
                profile=candidate.moments.export_profile(),
                channels=[
                    export_constant_channel(state, config, candidate.first_values[i], quanta[i])
                    if candidate.is_constant[i]
                    else export_channel(state, candidate.vectors[i], config)
                    for i, state in enumerate(candidate.states)
                ],
            )
            for candidate in learned
        ]

    def _compute_total_moments(self) -> _Moments | None:
        if len(self._batch) < 2:
            return self._moments
        moments = _measure_moments(self._batch)
        if self._moments:
            moments.merge_moments(self._moments)
        return moments

    def _learn_batch(self, candidates: list[_Candidate]) -> None:
        if len(self._batch) < _MIN_RUN_LENGTH:
            return
        assignments: list[tuple[_Candidate, slice]] = []
        for run in _find_steady_runs(self._batch):
            candidate = self._assign_run(self._batch[run], candidates)
            is_same_state = assignments and assignments[-1][0] is candidate
            if is_same_state and run.start - assignments[-1][1].stop <= _MAX_TRANSIENT_LENGTH:
                assignments[-1] = candidate, slice(assignments[-1][1].start, run.stop)
            else:
                assignments.append((candidate, run))
        midpoints = [
            (left.stop + right.start) / 2 for (_, left), (_, right) in pairwise(assignments)
        ]
        durations = np.diff([0, *midpoints, len(self._batch)]).tolist()
        for (candidate, run), duration in zip(assignments, durations, strict=False):
            candidate.duration += duration
            samples = np.hstack([segment.samples for segment in self._batch[run]])
            indices = np.concatenate([segment.indices for segment in self._batch[run]])
            candidate.is_constant &= (samples == candidate.first_values[:, None]).all(axis=1)
            for part in np.split(samples, np.flatnonzero(np.diff(indices) > 1) + 1, axis=1):
                self._learn_samples(candidate, part)

    def _assign_run(self, segments: list[Segment], candidates: list[_Candidate]) -> _Candidate:
        """Return the one of `candidates` that `segments` match, which may be a new one."""
        moments = _measure_moments(segments)
        distances = [moments.measure_distance(candidate.moments) for candidate in candidates]
        if distances and min(distances) <= 1:
            nearest = candidates[int(np.argmin(distances))]
            nearest.moments.merge_moments(moments)
            return nearest
        if len(candidates) == _MAX_CANDIDATES:
            del candidates[int(np.argmin([candidate.moments.count for candidate in candidates]))]
        first_values = segments[0].samples[:, 0].copy()
        states, vectors = allocate_channels(len(first_values), self._configs[0])
        is_constant = np.ones(len(first_values), bool)
        candidates.append(_Candidate(moments, states, vectors, first_values, is_constant))
        return candidates[-1]

    def _learn_samples(self, candidate: _Candidate, samples: Floats) -> None:
        """Run the kernel of `candidate` on `samples` (channels, n), which follow a gap."""
        config, (channel_count, length) = self._configs[0], samples.shape
        states, vectors = allocate_channels(channel_count, config)  # copies lose the alignment
        states[:], vectors[:] = candidate.states, candidate.vectors
        start = int(states["quality"]["next_index"].max()) + 1
        states["quality"]["next_index"] = states["quality"]["segment_start"] = start
        padded = np.full((channel_count, length + 2 * _PADDING), np.nan)
        padded[:, _PADDING:-_PADDING] = samples
        slot_means = np.zeros((channel_count, SEASON_DAYS * config["slots_per_day"]))
        scan_channels(
            self._configs,
            self._tables,
            (states, vectors, slot_means),
            padded,
            (_PADDING - start, start, start + length, 0, 0),
            *self._empty_frames,
            np.empty(0, TRIGGER),  # nothing is logged in LEARN mode
            np.zeros(1, np.int64),
            0,
            channel_count,
        )
        candidate.states, candidate.vectors = states, vectors
