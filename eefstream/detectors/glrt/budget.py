"""Splits the false-alarm budget over the tests, and sets their thresholds for Gaussian noise."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array
from eefstream.detectors.glrt.band_bank import ZONE_COUNT, get_zone_start
from eefstream.detectors.glrt.scale_pyramid import SCALE_COUNT
from eefstream.detectors.glrt.state import (
    MODEL_COLUMNS,
    TONE_FRAMES,
    TONE_GROUP,
    TRAINING_STEPS,
    Mode,
)
from eefstream.theory.criteria import compute_eef
from eefstream.theory.thresholds import MIN_PFA, compute_eef_threshold

# The shares sum to more than 1, because the larger of theory and a noisy fit errs high.
_WINDOW_SHARE, _IMPULSE_SHARE, _TONE_SHARE, _MODEL_SHARE = 1.4, 0.1, 0.05, 0.02
_TELEMETRY_ALLOWANCE = 25.0  # exceeding the usual extremes is evidence too
_MIN_MODEL_THRESHOLD = 16.0  # real signals are not exactly autoregressive
# Over transforms longer than this, the lines of real machines drift from bin to bin.
_MAX_STEADY_SECONDS, _DRIFTING_TONE_GLR = 4.0, 140.0
_HELD_MEAN_MARGIN = 1.3  # a short training sees little of a value's slow variation


class _TailFit(NamedTuple):
    """The fields of THRESHOLD_CONFIG that do not depend on the budget."""

    block_length: int = 8
    prior_peaks: float = 0
    min_blocks: float = 8
    max_extrapolation: float = math.inf


class _ScaleBudget(NamedTuple):
    share: float
    long_glr: float  # the least threshold from scale 4 up, where real noise far exceeds theory
    tail_fit: _TailFit


# A spike makes the mean's tail heavy at once, so it is extrapolated fully. Band levels are robust
# to spikes, and must be usable after a few seconds.
_SCALE_BUDGETS = {
    "level": _ScaleBudget(0.1, 25, _TailFit(max_extrapolation=3)),
    "shape": _ScaleBudget(0.002, 40, _TailFit(max_extrapolation=100)),
    "mean": _ScaleBudget(0.25, 50, _TailFit(block_length=16, min_blocks=4)),
    "activity": _ScaleBudget(0.02, 50, _TailFit(block_length=16, min_blocks=4)),
    "season": _ScaleBudget(0.05, 25, _TailFit()),
}


def _limit_probability(probability: float) -> float:
    return min(max(probability, MIN_PFA), 0.01)


def _compute_glr_floor(probability: float) -> float:
    """Return the square that a standard normal variable exceeds with `probability`."""
    return NormalDist().inv_cdf(_limit_probability(probability) / 2) ** 2


def _compute_model_floor(probability: float) -> float:
    """Return the EEF that one split point exceeds with `probability`.

    Wilson and Hilferty's chi-squared quantile is used, as the exact one would slow every start.
    """
    variance = 2 / (9 * MODEL_COLUMNS)
    z = -NormalDist().inv_cdf(_limit_probability(probability))
    glr = MODEL_COLUMNS * (1 - variance + z * math.sqrt(variance)) ** 3
    return float(compute_eef(glr, MODEL_COLUMNS))


def _set_threshold(config: Array, floor: float, probability: float, tail_fit: _TailFit) -> None:
    """Fill the THRESHOLD_CONFIG `config`. `probability` is that of one score."""
    for name, value in tail_fit._asdict().items():
        config[name] = value
    config["floor"] = floor
    config["probability"] = min(max(probability, MIN_PFA) * tail_fit.block_length, 0.05)


def _set_window_thresholds(config: Array, alarms_per_sample: float) -> None:
    """Split the budget evenly over the scores, and a score's over its bands or bins."""
    window = int(config["window"])
    shape_counts = [np.count_nonzero(config["bank"]["zones"] == zone) for zone in range(ZONE_COUNT)]
    zone_starts = [get_zone_start(zone, window) for zone in range(ZONE_COUNT + 1)]
    bin_counts = np.diff(np.clip(zone_starts, config["start_bin"], config["stop_bin"]))
    test_counts = [1, *map(int, shape_counts), *map(int, bin_counts)]
    probability = min(alarms_per_sample * (window // 4) / np.count_nonzero(test_counts), 0.005)
    tail_fit = _TailFit(block_length=TRAINING_STEPS, prior_peaks=4, min_blocks=1)
    for score, test_count in enumerate(test_counts):
        floor = compute_eef_threshold(max(probability / max(test_count, 1), MIN_PFA), (1,))
        _set_threshold(config["window_thresholds"][score], floor, probability, tail_fit)


def _set_scale_test(
    config: Array, name: str, value_length: int, alarms_per_sample: float, feature_count: int = 1
) -> None:
    """Fill the SCALE_TEST_CONFIG `name`. Each of the first five scales gets a sixth."""
    test, budget = config[name], _SCALE_BUDGETS[name]
    is_value = name in ("mean", "activity", "season")
    test["value_length"], test["window"] = value_length, config["window"]
    test["first_scale"], test["tests_falls"] = name != "mean", name != "activity"
    test["uses_extremes"] = is_value and config["is_slow"]
    test["learns_events"] = is_value and config["is_telemetry"]
    test["limits_outliers"] = is_value and not config["is_telemetry"]
    alarms_per_sample *= budget.share / feature_count
    if test["learns_events"]:
        alarms_per_sample *= _TELEMETRY_ALLOWANCE
    tail_fit = budget.tail_fit._replace(block_length=budget.tail_fit.block_length * feature_count)
    for level in range(SCALE_COUNT):
        stride = value_length * 4 ** max(level - 1, 0)
        probability = min(alarms_per_sample * stride / 6 / 2 ** max(level - 4, 0), 0.003)
        floor = max(_compute_glr_floor(probability), budget.long_glr if level > 3 else 0)
        if name == "mean" and config["mode"] == Mode.HOLD:
            floor *= _HELD_MEAN_MARGIN
        _set_threshold(test["thresholds"][level], floor, probability, tail_fit)


def set_thresholds(config: Array, rate: float, alarms_per_sample: float) -> None:
    """Fill the thresholds of the CONFIG `config`, for one channel at `rate` Hz."""
    window, block_length = int(config["window"]), int(config["block_length"])
    _set_window_thresholds(config, _WINDOW_SHARE * alarms_per_sample)

    probability = _limit_probability(_IMPULSE_SHARE * alarms_per_sample / 2)  # of one length
    floor = compute_eef_threshold(probability, (1,)) + 3  # the residual is not quite white
    tail_fit = _TailFit(prior_peaks=1, min_blocks=1)
    _set_threshold(config["impulse_threshold"], floor, probability * window / 2, tail_fit)

    probability = 2 * _TONE_SHARE * alarms_per_sample  # there is one bin for every two samples
    floor = 0.9 * _compute_glr_floor(probability)  # only rises are tested
    if config["tone_size"] > _MAX_STEADY_SECONDS * rate:
        floor = max(floor, _DRIFTING_TONE_GLR)
    tail_fit = _TailFit(block_length=1, max_extrapolation=8)
    _set_threshold(
        config["tone_threshold"], floor, probability * TONE_GROUP * TONE_FRAMES, tail_fit
    )

    probability = _MODEL_SHARE * alarms_per_sample * config["model_block_length"]
    floor = _compute_model_floor(probability / 4)
    tail_fit = _TailFit(block_length=4, min_blocks=16, max_extrapolation=30)
    _set_threshold(
        config["model_threshold"], max(floor, _MIN_MODEL_THRESHOLD), probability, tail_fit
    )

    band_length = TRAINING_STEPS * window // 4
    slot_length = round(1 / config["slots_per_sample"]) if config["slots_per_day"] else 1
    _set_scale_test(config, "level", band_length, alarms_per_sample)
    _set_scale_test(config, "shape", band_length, alarms_per_sample, config["feature_count"] - 1)
    _set_scale_test(config, "mean", block_length, alarms_per_sample)
    _set_scale_test(config, "activity", block_length, alarms_per_sample)
    _set_scale_test(config, "season", max(slot_length, 1), alarms_per_sample)
