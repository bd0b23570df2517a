import numpy as np
import pytest

from eefstream import InputError, Tracker
from eefstream.models.registry import get_warm_up_options
from eefstream.tracking.config import validate_tracker_options
from tests.support.signals import collect_events, filter_events, generate_white_noise

INVALID_OPTIONS = [
    ({"window": 40, "max_order": 20}, "at most window / 3 = 13, got 20"),
    ({"window": "banana"}, "250ms"),
    ({"window": 10**9}, "1,048,576"),
    ({"hop": 0}, "hop"),
    ({"hop": 1.5}, "whole number"),
    ({"band": "300-100"}, "LOW < HIGH"),
    ({"max_order": 0}, "1 to 512"),
    ({"forget": 1.5}, "forget"),
    ({"forget": 0.9, "max_order": 16}, r"forget\) / 3 = 6"),
    ({"rule": "best"}, "eef, mdl"),
    ({"pfa": 0}, "pfa"),
    ({"false_alarms_per_hour": 0}, "false_alarms_per_hour"),
    ({"model": "arma"}, "choose from ar, tones"),
    ({"detector": "cusum"}, "choose from glrt"),
    ({"false_alarms": 2}, "no keyword 'false_alarms': did you mean 'false_alarms_per_hour'"),
    ({"model": "tones", "pfa": 0.1}, "pfa applies to"),
    ({"model": "tones", "demean": False}, "demean applies to"),
    ({"model": "tones", "null": "white"}, "needs the AR model"),
    ({"rpm": 1800}, "rpm applies to model 'harmonics'"),
    ({"detect": False, "learn": True}, "learn applies to detector 'glrt'"),
    ({"detect": False, "band": "1-2", "model": "harmonics", "rpm": 600}, "band needs"),
]


@pytest.mark.parametrize(("options", "cause"), INVALID_OPTIONS)
def test_an_invalid_option_is_named_with_and_without_a_rate(options, cause):
    with pytest.raises(InputError, match=cause):
        Tracker(8000, **options)
    with pytest.raises(InputError, match=cause):
        validate_tracker_options(options, None)


@pytest.mark.parametrize("rate", [0, float("nan"), "fast"])
def test_an_invalid_rate_is_named(rate):
    with pytest.raises(InputError, match="rate must be"):
        Tracker(rate)


@pytest.mark.parametrize(
    "options",
    [
        {"window": "2s", "hop": 100, "max_order": 300},
        {"band": "20k-40k"},
        {"model": "tones", "hop": 500, "rule": "eef"},
        {"model": "harmonics", "rpm": "900-5000", "window": "1s"},
        {"model": "harmonics", "rpm": 1800},
        {"model": "harmonics", "rpm": "60-30000", "window": "4s", "half_orders": True},
        {"model": "harmonics", "rpm": "100-9000", "window": 256},
    ],
)
def test_options_that_are_valid_at_some_rate_pass_without_one(options):
    validate_tracker_options(options, None)
    assert Tracker(**get_warm_up_options(options)).max_order == 1


def test_learning_from_a_saved_background_is_refused():
    learner = Tracker(8000, learn=True)
    learner.push(generate_white_noise(80_000))
    with pytest.raises(InputError, match="learn=True"):
        Tracker(8000, learn=True, background=learner.background())


def test_a_band_limits_the_model_of_tones_without_a_detector():
    phase = 2 * np.pi * np.arange(80_000) / 8000
    x = generate_white_noise(80_000) + np.sin(300 * phase) + np.sin(900 * phase)
    tracker = Tracker(8000, model="tones", band="200-400", detect=False)
    lines = filter_events(collect_events(tracker, x), "line")
    assert [(round(line.hz), line.state) for line in lines] == [(300, "appeared"), (300, "lost")]
