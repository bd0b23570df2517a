import numpy as np
import pytest

from eefstream import find_tones
from tests.support.signals import generate_white_noise

RATE = 1000
T = np.arange(30 * RATE) / RATE
RANDOM_WALK = generate_white_noise(len(T), seed=5).cumsum()
DEVIATIONS_HZ = {
    "slow sine": 0.1 * np.sin(2 * np.pi * T / 30),
    "fast sine": 0.1 * np.sin(2 * np.pi * T / 10 + 1),
    "linear": 0.1 * T / 30,
    "random": 0.2 * RANDOM_WALK / np.ptp(RANDOM_WALK),
}


def generate_line(hz):
    return np.cos(2 * np.pi * np.broadcast_to(hz, T.shape).cumsum() / RATE)


def generate_noise(snr_db):
    return generate_white_noise(len(T)) * 10 ** (-snr_db / 20) / np.sqrt(2)


@pytest.mark.parametrize("snr_db", [-10, 10, 30, 60])
@pytest.mark.parametrize("wander", DEVIATIONS_HZ)
def test_a_wandering_line_is_one_tone_with_a_width(wander, snr_db):
    hz = 100 + DEVIATIONS_HZ[wander]
    tones = find_tones(generate_line(hz) + generate_noise(snr_db), RATE)
    assert tones.frequencies == pytest.approx([hz.mean()], abs=0.01)
    assert tones.amplitudes == pytest.approx([1], rel=0.1)
    assert tones.widths == pytest.approx([np.sqrt(12) * hz.std()], rel=0.25)


@pytest.mark.parametrize("snr_db", [0, 40])
@pytest.mark.parametrize(
    "amplitude_by_bin",
    [{0: 1, 0.5: 1}, {0: 1, 2: 0.1}, {-3: 0.25, 0: 1, 3: 0.25}, {0: 1, 2: 1, 4: 1, 6: 1, 8: 1}],
)
def test_adjacent_steady_tones_stay_separate_without_a_width(amplitude_by_bin, snr_db):
    x = sum(a * generate_line(100 + k / 30) for k, a in amplitude_by_bin.items())
    tones = find_tones(x + generate_noise(snr_db), RATE)
    assert 30 * (tones.frequencies - 100) == pytest.approx(list(amplitude_by_bin), abs=0.1)
    assert not tones.widths.any()


def test_a_steady_tone_beside_a_wandering_line_is_kept():
    x = generate_line(100 + DEVIATIONS_HZ["slow sine"]) + 0.5 * generate_line(100.5)
    tones = find_tones(x + generate_noise(0), RATE)
    assert tones.frequencies == pytest.approx([100, 100.5], abs=0.01)
    assert (tones.widths > 0).tolist() == [True, False]
