"""The default detector's time scales and tests, which follow from the rate and the window."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, allocate_aligned_zeros
from eefstream.detectors.glrt.adaptive_threshold import THRESHOLD_CONFIG
from eefstream.detectors.glrt.band_bank import (
    BAND_BANK,
    MAX_CELLS,
    build_band_bank,
)
from eefstream.detectors.glrt.budget import set_thresholds
from eefstream.detectors.glrt.scale_tests import SCALE_TEST_CONFIG
from eefstream.detectors.glrt.state import (
    MAX_FEATURES,
    WARM_UP_STEPS,
    WHITENING_ORDER,
    WINDOW_SCORE_COUNT,
    Mode,
)
from eefstream.detectors.trigger import TRIGGER_CONFIG
from eefstream.framing.geometry import Band, compute_band_bins
from eefstream.kernels.fft import MAX_FFT_SIZE

TELEMETRY_RATE = 1 / 30  # Hz: at or below it, excursions that recur become background

_SLOW_RATE = 10.0  # Hz: at or below it, a window takes too long to be the only test of level
_MAX_SEASON_RATE = 1000.0
_MAX_SLOTS_PER_DAY = 288
# A shift of the mean is ignored below about 5 times this share of the samples' own spread.
_MIN_SHIFT_SPREAD, _MIN_WAVEFORM_SHIFT_SPREAD, _MIN_HELD_SHIFT_SPREAD = 0.04, 0.1, 0.25
# The least spread of the whole band's level and of a sub-band's. Below _SOUND_RATE a time scale
# spans minutes, over which real noise wanders further than its short history shows.
_SOUND_RATE = 1000.0
_SOUND_SPREADS_DB, _LOW_RATE_SPREADS_DB = (0.2, 0.5), (0.7, 2.0)

CONFIG = np.dtype(
    [
        ("window", "i8"),  # this and all other lengths: samples
        ("start_bin", "i8"),
        ("stop_bin", "i8"),
        ("block_length", "i8"),  # the value tests and the trigger run once per block
        ("warm_up_length", "i8"),
        ("min_repeats", "i8"),  # of a flatline
        ("tone_size", "i8"),
        ("model_block_length", "i8"),
        ("slots_per_day", "i8"),  # 0 if the seasonal test is off
        ("slots_per_sample", "f8"),
        ("background_memory", "f8"),  # this and the next: steps
        ("calibration_memory", "f8"),
        ("mode", "i8"),
        ("is_slow", "?"),  # the warm-up ends before that of the window test
        ("is_telemetry", "?"),
        ("has_band", "?"),  # tests that cannot be limited to a band are off
        ("tests_impulses", "?"),
        ("tests_activity", "?"),
        ("tests_model", "?"),
        ("trigger", TRIGGER_CONFIG),
        ("bank", BAND_BANK),
        ("feature_count", "i8"),
        ("feature_cells", "i8", (MAX_FEATURES, 2)),  # start and stop
        ("min_spreads_db", "f8", MAX_FEATURES),
        ("cell_weights", "f8", MAX_CELLS),
        ("window_thresholds", THRESHOLD_CONFIG, WINDOW_SCORE_COUNT),
        ("impulse_threshold", THRESHOLD_CONFIG),
        ("tone_threshold", THRESHOLD_CONFIG),
        ("model_threshold", THRESHOLD_CONFIG),
        ("level", SCALE_TEST_CONFIG),
        ("shape", SCALE_TEST_CONFIG),
        ("mean", SCALE_TEST_CONFIG),
        ("activity", SCALE_TEST_CONFIG),
        ("season", SCALE_TEST_CONFIG),
    ],
    align=True,
)


class GlrtSettings(NamedTuple):
    """What the configuration is derived from."""

    rate: float  # Hz
    window: int  # samples
    band: Band
    mode: Mode
    alarms_per_sample: float  # of one channel


def choose_window(suggested_window: int) -> int:
    """Return the usable power of 2 that is nearest to `suggested_window` samples."""
    return min(max(2 ** round(math.log2(suggested_window)), 32), MAX_FFT_SIZE)


def compute_fade_length(rate: float, window: int) -> int:
    """Return the quiet samples after which an event fades: a window, or 15 s and at least 16."""
    return min(window, max(16, round(15 * rate)))


def compute_warm_up_length(rate: float, window: int) -> int:
    """Return the samples before the first alarm: 12 windows, or 30 s and at least 96 samples."""
    return min((WARM_UP_STEPS + 3) * window // 4, max(96, round(30 * rate)))


@lru_cache(maxsize=16)
def build_bin_tables(window: int) -> Array:
    """Return float32 rows over the bins: cos(j w) for j up to WHITENING_ORDER, then 4 sin^2(w/2).

    The last row is the power gain of a first difference.
    """
    frequencies = 2 * np.pi * np.arange(window // 2) / window
    tables = allocate_aligned_zeros(WHITENING_ORDER + 2, window // 2, dtype=np.float32)
    tables[:-1] = np.cos(np.outer(np.arange(WHITENING_ORDER + 1), frequencies))
    tables[-1] = 4 * np.sin(np.maximum(frequencies, frequencies[1]) / 2) ** 2
    return tables


def _set_lengths(config: Array, settings: GlrtSettings) -> None:
    rate, window = settings.rate, settings.window
    steps_per_second = 4 * rate / window
    config["window"] = window
    config["start_bin"], config["stop_bin"] = compute_band_bins(settings.band, window, rate)
    config["block_length"] = block_length = min(max(window**2 // 2**14, 1), window // 4)
    config["warm_up_length"] = warm_up_length = compute_warm_up_length(rate, window)
    config["min_repeats"] = max(3, 2 * block_length - 1)
    config["tone_size"] = min(max(8 * window, 512), MAX_FFT_SIZE)
    config["model_block_length"] = max(window, 64)
    config["background_memory"] = max(192, 10 * steps_per_second)
    config["calibration_memory"] = max(4096, 120 * steps_per_second)
    if settings.mode == Mode.LEARN:
        config["background_memory"] = config["calibration_memory"] = math.inf
    config["is_slow"] = warm_up_length < (WARM_UP_STEPS + 3) * window // 4
    if rate <= _MAX_SEASON_RATE and 86400 * rate >= 6 and settings.band is None:
        config["slots_per_day"] = min(round(86400 * rate), _MAX_SLOTS_PER_DAY)
        config["slots_per_sample"] = config["slots_per_day"] / (86400 * rate)

    trigger = config["trigger"]
    trigger["window"], trigger["gradual_length"] = window, 16 * block_length
    trigger["fade_length"] = compute_fade_length(rate, window)
    trigger["confirm_length"] = 0 if block_length > 4 else 3 if rate <= _SLOW_RATE else 6
    trigger["lasting_length"] = max(min(48 * window, max(2 * window, 120 * rate)), 12 * rate)


def _select_tests(config: Array, settings: GlrtSettings) -> None:
    has_band, is_telemetry = settings.band is not None, settings.rate <= TELEMETRY_RATE
    is_per_sample = config["block_length"] == 1
    config["mode"], config["has_band"], config["is_telemetry"] = (
        settings.mode,
        has_band,
        is_telemetry,
    )
    config["tests_activity"] = settings.rate <= _SLOW_RATE and is_per_sample and not has_band
    config["tests_impulses"] = settings.window >= 64 and not (has_band or is_telemetry)
    # A faster stream soon has the history for the band test, which real noise misleads less.
    is_adapting = settings.mode == Mode.ADAPT and not (has_band or is_telemetry)
    config["tests_model"] = config["is_slow"] and is_adapting
    spread = _MIN_SHIFT_SPREAD if is_per_sample else _MIN_WAVEFORM_SHIFT_SPREAD
    if settings.mode == Mode.HOLD:
        spread = _MIN_HELD_SHIFT_SPREAD
    for name in ("mean", "activity", "season"):
        config[name]["block_length"] = config["block_length"]
        config[name]["min_mean_variance"] = spread**2


def _set_features(config: Array, rate: float) -> None:
    """Define the band test's features: all cells, the total power, then groups of cells."""
    cell_count = int(config["bank"]["cell_count"])
    groups = [(start, min(start + 4, cell_count)) for start in range(0, cell_count - 1, 3)]
    features = [(0, cell_count), (0, cell_count), *(groups if cell_count > 4 else [])]
    config["feature_count"] = len(features := features[:MAX_FEATURES])
    level_db, shape_db = _SOUND_SPREADS_DB if rate >= _SOUND_RATE else _LOW_RATE_SPREADS_DB
    config["min_spreads_db"] = shape_db
    config["min_spreads_db"][0] = level_db
    config["feature_cells"][: len(features)] = features
    config["cell_weights"][:cell_count] = np.sqrt(
        np.diff(config["bank"]["edges"][: cell_count + 1])
    )


@lru_cache(maxsize=64)
def build_config(settings: GlrtSettings) -> Array:
    """Return the kernels' configuration for `settings`, as an array of one CONFIG."""
    configs = np.zeros(1, CONFIG)
    config = configs[0]
    _set_lengths(config, settings)
    _select_tests(config, settings)
    start_bin, stop_bin = int(config["start_bin"]), int(config["stop_bin"])
    config["bank"] = build_band_bank(start_bin, stop_bin, settings.window)
    _set_features(config, settings.rate)
    set_thresholds(config, settings.rate, settings.alarms_per_sample)
    return configs
