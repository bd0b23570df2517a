import pytest

from eefstream import Tracker
from tests.support.signals import (
    collect_events,
    filter_events,
    generate_ar_process,
    generate_white_noise,
)


def test_the_white_noise_test_finds_a_coloured_segment():
    x = generate_white_noise(240_000)
    x[80_000:120_000] = generate_ar_process([1, -0.5], 40_000)
    events = collect_events(Tracker(8000, null="white"), x)
    [alarm], [detection] = filter_events(events, "alarm"), filter_events(events, "detection")
    assert alarm.id == detection.id
    assert (detection.start, detection.end) == pytest.approx((10, 15), abs=0.15)
