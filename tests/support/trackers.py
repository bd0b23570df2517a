"""A small AR tracker, and its comparison with the least-squares oracle."""

import numpy as np

from eefstream import Tracker
from tests.support.signals import compute_lstsq_variances


def create_tracker(window=256, hop=64, max_order=8, **options):
    return Tracker(1000, window, hop, max_order, detect=False, **options)


def assert_least_squares(update, x, window, frames=(0, 1, -1), rtol=1e-8, **options):
    for frame in frames:
        end = round(update.t[frame] * update.rate)
        expected = compute_lstsq_variances(x[end - window : end], update.max_order, **options)
        np.testing.assert_allclose(update.variances[frame], expected, rtol=rtol)


def collect_alarm_records(samples, rate, block_length=None, **options):
    """Return the alarms, detections and clears of `samples`, and the tracker, which stays open."""
    tracker, length = Tracker(rate, **options), block_length or len(samples)
    updates = [tracker.push(samples[i : i + length]) for i in range(0, len(samples), length)]
    events = [event for update in updates for event in update.events]
    return [e for e in events if e.type in ("alarm", "detection", "clear")], tracker
