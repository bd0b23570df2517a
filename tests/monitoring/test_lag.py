import pytest

from eefstream.monitoring.lag import LagEstimator


def test_a_delay_is_lag_but_a_constant_offset_and_a_slow_clock_are_not():
    estimator = LagEstimator()
    for t in range(10_000):
        estimator.record_arrival(t, 50 + 1.0002 * t)
    assert estimator.lag_seconds == 0
    estimator.record_arrival(10_000, 50 + 10_002 + 3)
    assert estimator.lag_seconds == pytest.approx(3, abs=0.01)
