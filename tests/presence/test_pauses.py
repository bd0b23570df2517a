import numpy as np
import pytest

from eefstream.presence.pauses import PauseHistory


def compute_timeout(pauses, absences=()):
    history = PauseHistory()
    for seconds in pauses:
        history.add_pause(seconds, is_absence=False)
    for seconds in absences:
        history.add_pause(seconds, is_absence=True)
    return history.compute_timeout()


@pytest.mark.parametrize(
    ("pauses", "absences", "expected"),
    [
        pytest.param([0.5] * 40, [], None, id="one-off or first burst"),
        pytest.param([0.5] * 80, [], 60, id="continuous"),
        pytest.param([0.5] * 80, [3600], 60, id="one outage is not usual"),
        pytest.param([0.5] * 400, [600, 600], 2100, id="a repeated absence is usual"),
        pytest.param([600, 600], [], None, id="too few periods"),
        pytest.param([600, 598, 599], [], 2100, id="slow sensor"),
        pytest.param(([0.5] * 20 + [600]) * 3, [], 2100, id="bursts of many messages"),
        pytest.param([600] * 9 + [1200], [], 2100, id="a lost message"),
    ],
)
def test_timeout_follows_the_longest_usual_pause(pauses, absences, expected):
    assert compute_timeout(pauses, absences) == expected


@pytest.mark.parametrize("mean_seconds", [5, 60, 3600])
def test_random_pauses_rarely_exceed_the_timeout(mean_seconds):
    history, absence_count = PauseHistory(), 0
    for seconds in np.random.default_rng(0).exponential(mean_seconds, 3000):
        is_absence = seconds > (history.compute_timeout() or np.inf)
        history.add_pause(seconds, is_absence)
        absence_count += is_absence
    assert absence_count == 0
