import numpy as np
import pytest
from scipy.signal import lfilter

from eefstream import Tracker


@pytest.mark.parametrize("seed", range(4))
def test_a_change_between_bursts_stays_in_alarm_until_it_is_reversed(seed):
    rng, tracker = np.random.default_rng(seed), Tracker(4000, false_alarms_per_hour=5e-5)
    alarm_ids = []
    for burst, gain in enumerate([1] * 6 + [2] * 40 + [1] * 6):
        samples = gain * lfilter([1], [1, -0.9, 0.5], rng.standard_normal(4096))
        tracker.push(samples, burst * 600 * 4000)
        alarm_ids.append([alarm.id for alarm in tracker.active_alarms])
    assert alarm_ids[7:46] == [[1]] * 39
    assert 1 not in alarm_ids[-1]
