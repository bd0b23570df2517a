"""`find_tones` against peak-picking and MDL, and both models timed against SciPy, on one core."""

from timing import measure_best_time, print_table, use_one_core

use_one_core()

import sys
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import find_peaks

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from eefstream import Tracker, find_tones
from tests.support.experiments import TONE_CASES, measure_count_accuracy, measure_frequency_error

RATE = 48_000


def pick_peaks(x):
    """Return the peaks of a zero-padded Hann periodogram above a median-based 1 % threshold."""
    power = np.abs(np.fft.rfft(x * np.hanning(len(x)), 256 * len(x))) ** 2
    return find_peaks(power, height=11.5 * np.median(power) / np.log(2))[0] / (256 * len(x))


def compute_residual(frequencies, x):
    columns = np.exp(2j * np.pi * np.outer(np.arange(len(x)), frequencies)).view(float)
    return x - columns @ np.linalg.lstsq(columns, x, rcond=None)[0]


def find_tones_by_mdl(x):
    """Add tones by joint least squares while N ln(variance) + 5 k ln N falls."""
    frequencies, residual = np.empty(0), x
    while len(frequencies) < 6:
        peak = np.abs(np.fft.rfft(residual, 8 * len(x))).argmax() / (8 * len(x))
        fit = least_squares(
            compute_residual, [*frequencies, peak], args=(x,), x_scale=1 / len(x), max_nfev=30
        )
        if len(x) * np.log(residual @ residual / (2 * fit.cost)) < 5 * np.log(len(x)):
            break
        frequencies, residual = fit.x, fit.fun
    return frequencies


def print_accuracy_table():
    methods = [
        (lambda x: find_tones(x).frequencies, 2000),
        (pick_peaks, 1000),
        (find_tones_by_mdl, 200),
    ]
    rows = [
        [case, *(100 * measure_count_accuracy(f, case, n) for f, n in methods)]
        for case in TONE_CASES
    ]
    for decibels in (-6, 20):
        errors = (measure_frequency_error(find, decibels, trials) for find, trials in methods)
        rows.append([f"error ÷ Cramér-Rao bound at {decibels} dB", *errors])
    print_table(["% counted right, N = 512", "`find_tones`", "peak-picking", "MDL"], rows)


def print_speed_table():
    t = np.arange(10 * RATE) / RATE
    hz = 61.3 * np.arange(1, 11)
    x = np.cos(2 * np.pi * np.outer(t, hz)).sum(axis=1) + np.random.default_rng(0).normal(
        size=len(t)
    )
    models = {
        "tones": ({"model": "tones"}, x),
        "harmonics, speed channel": ({"rpm_channel": 1}, np.c_[x, np.full(len(t), 3678.0)]),
        "harmonics, speed estimated": ({"rpm": "900-5000"}, x),
    }
    rows = []
    for name, (settings, samples) in models.items():
        tracker = Tracker(RATE, **{"model": "harmonics"} | settings)
        seconds = measure_best_time(lambda tracker=tracker, samples=samples: tracker.push(samples))
        rows.append([name, 10 / seconds, 1e3 * seconds * tracker.hop / len(t)])
    window, start = x[:8192], np.round(hz / RATE * 8192) / 8192
    for name, function in {
        "`find_tones` on each window": lambda: find_tones(window),
        "SciPy `least_squares` on each window": lambda: least_squares(
            compute_residual, start, args=(window,)
        ),
    }.items():
        seconds = measure_best_time(function)
        rows.append([name, 2048 / RATE / seconds, 1e3 * seconds])
    print_table(["10 lines at 48 kHz", "times real time", "ms a frame"], rows)


if __name__ == "__main__":
    print_accuracy_table()
    print_speed_table()
