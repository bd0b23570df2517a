import numpy as np
import pytest

from eefstream.monitoring.spectra import Spectra


@pytest.mark.parametrize("window", [32, 1024])
@pytest.mark.parametrize("amplitude", [1e-30, 1e-9, 1.0, 1e9, 1e30])
def test_sinusoid_level_is_correct_at_any_scale(amplitude, window):
    spectra = Spectra(rate=window, window=window, step=1.0, capacity=16, level_count=1)
    noise = 1e-3 * np.random.default_rng(0).standard_normal(8 * window)
    samples = amplitude * (1e6 + np.sin(np.pi / 2 * np.arange(8 * window)) + noise)
    spectra.add_samples(samples[:, None], 0)
    levels_db = spectra.read_rows_before(0, 6.0, 1)[0] + spectra.zero_db
    assert levels_db.argmax() == window // 4
    assert levels_db.max() == pytest.approx(20 * np.log10(amplitude), abs=0.5)
