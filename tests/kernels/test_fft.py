import numpy as np
import pytest

from eefstream.kernels.fft import (
    MAX_FFT_SIZE,
    build_fft_table,
    compute_differences,
    compute_periodogram,
)
from eefstream.kernels.jit import compile_kernel
from eefstream.kernels.simd import get_pointer

WINDOWS = [2**exponent for exponent in range(5, MAX_FFT_SIZE.bit_length())]
SENTINEL = -1.0


@compile_kernel
def fill_periodogram(power, differences, window, table):
    compute_periodogram(
        get_pointer(power, 1), get_pointer(differences, 0), window, get_pointer(table, 0)
    )


@compile_kernel
def fill_differences(target, samples, gain):
    compute_differences(get_pointer(target, 0), get_pointer(samples, 1), len(samples) - 1, gain)


def run_periodogram(differences):
    """Return the periodogram of `differences`, and check the output's bounds."""
    window = len(differences)
    power = np.full(window + 512, SENTINEL, np.float32)
    fill_periodogram(power, differences.astype(np.float32), window, build_fft_table(window))
    assert power[0] == SENTINEL
    assert (power[1 + window // 2 :] == SENTINEL).all()
    return power[1 : 1 + window // 2]


def run_differences(samples, gain):
    target = np.full(len(samples), SENTINEL, np.float32)
    fill_differences(target, samples, gain)
    assert target[-1] == SENTINEL
    return target[:-1]


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("window", WINDOWS)
def test_periodogram_matches_numpy(window, scale):
    differences = scale * np.random.default_rng(window).standard_normal(window)
    taper = np.hanning(2 * window + 1)[1::2]
    expected = np.abs(np.fft.rfft(differences * taper)[:-1])
    np.testing.assert_allclose(
        np.sqrt(run_periodogram(differences)), expected, rtol=0, atol=1e-6 * expected.max()
    )


@pytest.mark.parametrize("bin_index", [3, 64, 125])
def test_sinusoid_peaks_in_its_bin(bin_index):
    differences = np.cos(2 * np.pi * bin_index * np.arange(256) / 256)
    assert run_periodogram(differences).argmax() == bin_index


def test_differences_are_taken_before_rounding_to_float32():
    samples = 1e9 + np.random.default_rng(0).standard_normal(65)
    expected = (np.diff(samples) * 3.0).astype(np.float32)
    np.testing.assert_array_equal(run_differences(samples, 3.0), expected)


def test_differences_are_clamped():
    samples = np.resize([0.0, 1e13, -1e300, np.inf], 65)
    expected = np.float32(1e12) * np.sign(np.diff(samples))
    np.testing.assert_array_equal(run_differences(samples, 1.0), expected)


def test_power_of_clamped_differences_is_finite():
    differences = run_differences(1e20 * np.arange(MAX_FFT_SIZE + 1), 1.0)
    assert np.isfinite(run_periodogram(differences)).all()


def test_nan_sample_propagates_to_every_bin():
    samples = np.zeros(257)
    samples[100] = np.nan
    assert np.isnan(run_periodogram(run_differences(samples, 1.0))).all()
