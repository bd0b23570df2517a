import pickle

import pytest

from eefstream.stream_clock import StreamClock


def test_a_long_drift_keeps_old_clock_steps_in_bounded_memory():
    def compute_epoch(seconds):
        return 1e9 + 1e-5 * seconds + (3600 if seconds >= 100 else 0)

    clock = StreamClock()
    for seconds in range(30_000):
        clock.set_epoch(seconds, compute_epoch(seconds))
    for seconds in (0, 99, 100, 15_000):
        assert clock.get_epoch(seconds) == pytest.approx(compute_epoch(seconds), rel=0, abs=2e-3)
    assert clock.get_epoch(29_000.5) == compute_epoch(29_000)
    assert len(pickle.dumps(clock)) < 150_000
