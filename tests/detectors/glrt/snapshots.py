"""The only access of these tests to the detector's private state."""

from typing import NamedTuple

import numpy as np

from eefstream.detectors.glrt.state import get_vector_views


class Snapshot(NamedTuple):
    """A copy of the first channel's state."""

    config: np.void
    state: np.void
    vectors: dict  # float64 arrays, by the field names of Spectra and ToneSpectra

    def get_finding(self, family):
        return self.state["trigger"]["findings"][family]


def get_mutable_state(tracker):
    return tracker._detector._states[0]


def push_samples(tracker, samples):
    """Push `samples`, and return a snapshot of the resulting state."""
    tracker.push(samples)
    detector = tracker._detector
    config = detector._configs[0]
    vectors = get_vector_views(detector._vectors[0].astype(float), config)
    return Snapshot(config, detector._states.copy()[0], vectors)


def capture_last_step(tracker, samples):
    """Push `samples`, and return snapshots from before and after the last quarter window."""
    step = tracker.window // 4
    return push_samples(tracker, samples[:-step]), push_samples(tracker, samples[-step:])


def get_latest_values(pyramid, count):
    """Return the last `count` values that `pyramid` received, oldest first."""
    scale = pyramid["scales"][0]
    return scale["values"].take(np.arange(scale["head"] - count, scale["head"]), mode="wrap")


def create_record(dtype):
    """Return a zeroed struct with attribute access, on which scalar helpers run as Python."""
    return np.zeros(1, dtype).view(np.recarray)[0]
