import numpy as np
import pytest

from eefstream.kernels.jit import compile_kernel
from eefstream.kernels.simd import get_pointer
from eefstream.models.noise_floor import (
    allocate_spectrum,
    estimate_noise_floor,
    interpolate_peak,
    load_spectrum,
    map_spectrum,
    update_power,
)
from tests.support.experiments import generate_tone
from tests.support.signals import generate_white_noise

SIZE = 4096


@compile_kernel
def run_floor_estimator(memory, dft, floor):
    spectrum = map_spectrum(memory, SIZE)
    min_floor = load_spectrum(spectrum, get_pointer(dft, 0))
    update_power(spectrum)
    estimate_noise_floor(spectrum, min_floor)
    for k in range(len(floor)):
        floor[k] = spectrum.floor[k]


def compute_floor_db(dft):
    """Return the floor of `dft` by bin, relative to the power of unit white noise."""
    floor = np.empty(SIZE // 2)
    run_floor_estimator(allocate_spectrum(SIZE), dft.view(float), floor)
    return 10 * np.log10(floor / SIZE)


def test_the_floor_of_white_noise_is_its_power():
    floor_db = compute_floor_db(np.fft.rfft(generate_white_noise(SIZE)))
    assert floor_db.mean() == pytest.approx(0, abs=0.5)


def test_a_strong_line_does_not_raise_the_floor_at_its_bin():
    x = generate_white_noise(SIZE) + generate_tone(1000 / SIZE, 40, SIZE)
    assert compute_floor_db(np.fft.rfft(x))[1000] < 1


def test_the_floor_does_not_fall_before_a_band_edge():
    dft = np.fft.rfft(generate_white_noise(SIZE))
    dft[1000:] *= 1e-3
    assert compute_floor_db(dft)[980:999].min() > -3


@pytest.mark.parametrize("frequency", [100, 100.2, 99.55])
def test_a_peak_is_interpolated_between_bins(frequency):
    taper = np.sin(np.pi * np.arange(SIZE) / SIZE) ** 2
    power = np.abs(np.fft.rfft(taper * generate_tone(frequency / SIZE, 0, SIZE))) ** 2
    assert interpolate_peak(power, 100) == pytest.approx(frequency, abs=1e-4)
