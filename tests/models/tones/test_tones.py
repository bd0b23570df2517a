import numpy as np
import pytest

from eefstream import InputError, find_tones
from tests.support.experiments import (
    TONE_CASES,
    generate_tone,
    measure_count_accuracy,
    measure_frequency_error,
)
from tests.support.signals import (
    generate_white_noise,
)


@pytest.mark.parametrize("case", TONE_CASES)
def test_tones_are_counted_correctly(case):
    assert (
        measure_count_accuracy(lambda x: find_tones(x).frequencies, case, 300)
        >= TONE_CASES[case][2]
    )


@pytest.mark.parametrize("snr_db", [-6, 40])
def test_frequencies_are_near_the_cramer_rao_bound(snr_db):
    assert measure_frequency_error(lambda x: find_tones(x).frequencies, snr_db, 300) < 1.3


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_clean_tones_are_recovered_at_any_scale_and_offset(scale):
    angles = 2 * np.pi * np.arange(999) / 999
    x = 1000 + 3 * np.cos(50 * angles - 2) + 0.01 * np.cos(200.4 * angles + 1)
    tones = find_tones(list(scale * x), rate=999)
    actual = tones.frequencies, tones.amplitudes / scale, tones.phases
    np.testing.assert_allclose(actual, [[50, 200.4], [3, 0.01], [-2, 1]], rtol=1e-4)


def test_silence_has_no_tone_and_bad_input_names_its_cause():
    assert find_tones(np.zeros(99)).order == find_tones(np.ones(99)).order == 0
    for x, cause in (
        ([1.0] * 9, "at least 32"),
        ([np.nan] * 99, "nan"),
        (generate_white_noise((2, 99)), "one"),
    ):
        with pytest.raises(InputError, match=cause):
            find_tones(x)


def test_max_tones_keeps_the_strongest():
    x = generate_white_noise(512) + generate_tone(0.1, 10) + generate_tone(0.3, 30)
    assert find_tones(x, max_tones=1).frequencies == pytest.approx([0.3], abs=1e-4)
    with pytest.raises(InputError, match="max_tones must be 1 to 512, got 0"):
        find_tones(x, max_tones=0)
