"""Formulas that several oracles use. They are plain NumPy, and import nothing from eefstream."""

import numpy as np


def generate_noise(sample_count, seed=0):
    return np.random.default_rng(seed).standard_normal(sample_count)


def compute_eef(glr, parameter_count=1):
    """Return l - k (ln(l / k) + 1) for l = `glr` > k = `parameter_count`, and otherwise 0."""
    glr = np.maximum(glr, parameter_count)
    return glr - parameter_count * (np.log(glr / parameter_count) + 1)


def compute_variance_glr(ratio, sample_count):
    """Return the GLR of `sample_count` real normal samples with `ratio` times the variance."""
    return sample_count * (ratio - 1 - np.log(ratio))


def compute_periodogram(x, size):
    """Return the power of the last `size` samples' Hann-tapered differences, below Nyquist."""
    differences = np.diff(x[-size:], prepend=x[-size])
    taper = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    return np.abs(np.fft.rfft(taper * differences)[:-1]) ** 2


def compute_floored_power(x, snapshot):
    """Return the periodogram of the last window of `x`, with the gain and floor of `snapshot`."""
    gain, window = snapshot.state["window"]["gain"], snapshot.config["window"]
    return gain**2 * compute_periodogram(x, window) + snapshot.vectors["floor"]
