import numpy as np
import pytest

from eefstream import Tracker
from tests.support.commands import run_command

NOISE = np.random.default_rng(0).standard_normal(60_000)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (NOISE[:1000], "warm-up"),
        (np.zeros(60_000), "constant"),
        (np.where(np.arange(60_000) % 100 < 30, np.nan, NOISE), "gaps"),
    ],
)
def test_a_run_that_tested_little_names_the_cause(tmp_path, samples, cause):
    np.save(tmp_path / "x.npy", samples)
    result = run_command("track", tmp_path / "x.npy", "--rate", 100)
    assert b"0 % of it was tested" in result.stderr
    assert cause.encode() in result.stderr
    assert b'"tested_share":0.0' in result.stdout


def test_only_the_warm_up_of_a_clean_stream_is_untested():
    tracker = Tracker(100)
    update = tracker.push(NOISE)
    expected = 1 - update.t[update.state == "warming"][-1] / 600
    assert tracker.summary().tested_share == pytest.approx(expected, abs=0.002)


def test_there_is_no_tested_share_without_a_detector():
    tracker = Tracker(100, detect=False)
    tracker.push(NOISE)
    assert tracker.summary().tested_share is None
