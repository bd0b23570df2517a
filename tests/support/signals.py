"""Seeded test signals, and oracles that share no code with the package."""

from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

KAY_AR4 = [1, -2.760, 3.809, -2.654, 0.924]
DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def get_recording_path(name):
    if not (DATA / name).exists():
        pytest.skip(f"the recording {name} is not beside this checkout")
    return DATA / name


def generate_white_noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def build_resonant_filter(*poles):
    """Return the AR filter with a conjugate pair at each of `poles`: (radius, cycles/sample)."""
    return np.poly([r * np.exp(s * 2j * np.pi * f) for r, f in poles for s in (1, -1)]).real


def generate_ar_process(a, sample_count, seed=0, records=()):
    return lfilter([1], a, generate_white_noise((*records, sample_count + 1000), seed))[..., 1000:]


def fit_least_squares(x, order, forget=1.0, demean=True):
    """Return the residual variance, the mean square of the same rows, and the coefficients."""
    sample_count = len(x)
    weights = forget ** np.arange(sample_count - 1.0, -1, -1)
    x = np.asarray(x, float)
    if demean:
        x = x - np.average(x, weights=weights)
    rows = np.column_stack([x[order - k : sample_count - k] for k in range(order + 1)])
    rows *= np.sqrt(weights[order:, None])
    a = np.linalg.lstsq(rows[:, 1:], -rows[:, 0], rcond=None)[0]
    error = rows[:, 0] + rows[:, 1:] @ a
    return error @ error / weights[order:].sum(), rows[:, 0] @ rows[:, 0] / weights[order:].sum(), a


def compute_lstsq_variances(x, max_order, **options):
    return np.array([fit_least_squares(x, order, **options)[0] for order in range(max_order + 1)])


def collect_events(tracker, x, block=None):
    block = block or len(x)
    updates = [tracker.push(x[i : i + block]) for i in range(0, len(x), block)]
    return [event for update in [*updates, tracker.close()] for event in update.events]


def filter_events(events, kind):
    return [event for event in events if event.type == kind]


def generate_bursts(seconds, starts, rate=8000, seed=0):
    """Return AR(1) noise with a gain of 10 for 0.5 s from each of `starts`, in seconds."""
    x = generate_ar_process([1, -0.7], round(seconds * rate), seed) / 100
    for start in starts:
        x[round(start * rate) :][: rate // 2] *= 10
    return x
