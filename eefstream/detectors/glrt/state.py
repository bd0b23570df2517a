"""The state of one channel of the default detector, and what its kernels receive."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, allocate_aligned_zeros
from eefstream.detectors.findings import FAMILY_COUNT, Struct
from eefstream.detectors.glrt.adaptive_threshold import THRESHOLD
from eefstream.detectors.glrt.band_bank import ALTERNATIVE_COUNT, LONG_STEPS, MAX_BANDS, ZONE_COUNT
from eefstream.detectors.glrt.scale_pyramid import PYRAMID
from eefstream.detectors.glrt.scale_tests import CALIBRATED_SCALES
from eefstream.detectors.trigger import TRIGGER
from eefstream.kernels.jit import register_inline
from eefstream.kernels.simd import Pointer, get_pointer


class Mode(IntEnum):
    """How the background changes."""

    ADAPT = 0  # it follows the stream
    HOLD = 1  # it was loaded, and is fixed
    LEARN = 2  # it averages the whole stream, and no alarm is raised


# The window test's scores: one for the level, then one per zone for shapes and for tones.
LEVEL_SCORE, FIRST_SHAPE_SCORE, FIRST_TONE_SCORE = 0, 1, 1 + ZONE_COUNT
WINDOW_SCORE_COUNT = 1 + 2 * ZONE_COUNT

WARM_UP_STEPS = 48
TRAINING_STEPS = 8  # per training block
WHITENING_ORDER = 8
MAX_FEATURES = 12  # of the band test
TONE_FRAMES = 16  # the time constant of the tone test, in long transforms
TONE_GROUP = 64  # bins that are compared with each other
SEASON_DAYS = 21
MODEL_ORDER = 16
MODEL_COLUMNS = MODEL_ORDER + 2  # a constant, the lags and the sample
MODEL_CELLS = MODEL_COLUMNS * (MODEL_COLUMNS + 1) // 2
SPLIT_COUNT = 16
OCTAVE_COUNT = 32

QUALITY = np.dtype(
    [
        ("next_index", "i8"),  # of the first sample that is not processed yet
        ("segment_start", "i8"),  # the first index after the latest gap
        ("active_count", "i8"),  # samples received outside stuck runs
        ("quantum", "f8"),  # the smallest change between two samples; 0 before the first sample
        ("repeat_count", "i8"),  # of the latest sample
        ("usual_repeats", "f8"),  # the longest run that was not stuck, decaying
        ("stuck_length", "i8"),  # of the latest stuck run that has ended
        ("stuck_value", "f8"),
        ("burst_start", "i8"),  # the index at which that run ended
        ("burst_range", "f8"),  # the largest distance from `stuck_value` since
        ("blind_until", "i8"),  # windows that end before this index contain a stuck run
        ("clipped_until", "i8"),
        ("is_stuck", "?"),
        ("has_repeats", "?"),  # in the current step
    ],
    align=True,
)

TRAINING_BLOCK = np.dtype(
    [
        ("tested_count", "f8"),  # steps in the peaks and moments
        ("spectrum_count", "f8"),  # steps in the power sums
        ("power_deviation", "f8"),  # the sum of squares of the unwhitened power ratio minus 1
        ("peaks", "f8", WINDOW_SCORE_COUNT),
        ("band_moments", "f8", (ALTERNATIVE_COUNT, MAX_BANDS)),  # sums of fourth powers
    ],
    align=True,
)

WINDOW_STATE = np.dtype(
    [
        ("gain", "f8"),  # scales differences into the range of float32
        ("differences_gain", "f8"),  # this and the next two: of the latest window's differences
        ("differences_end", "i8"),  # a sample index
        ("differences_offset", "i8"),  # in their vector
        ("background_power", "f8"),  # the sum over the band, with the floor
        ("step_count", "i8"),
        ("background_count", "f8"),  # this and the next two: steps that were averaged
        ("calibration_count", "f8"),
        ("candidate_count", "f8"),
        ("power_variance", "f8"),  # of the unwhitened power ratio
        ("current_block", "i8"),
        ("blocks", TRAINING_BLOCK, 2),
        ("thresholds", THRESHOLD, WINDOW_SCORE_COUNT),
        ("recent_ratios", "f8", (LONG_STEPS, MAX_BANDS)),
        ("band_moments", "f8", (ALTERNATIVE_COUNT, MAX_BANDS)),  # 1 for Gaussian noise
        ("band_weights", "f8", (ALTERNATIVE_COUNT, MAX_BANDS)),  # inverse dispersions
    ],
    align=True,
)

IMPULSE_STATE = np.dtype(
    [
        ("filter", "f8", WHITENING_ORDER + 1),
        ("variance", "f8"),  # of the residual
        ("step_count", "i8"),
        ("threshold", THRESHOLD),
    ],
    align=True,
)

BAND_STATE = np.dtype(
    [
        ("step_count", "i8"),  # in the current block
        ("log_power_sum", "f8"),
        ("pyramids", PYRAMID, MAX_FEATURES),
        ("level_thresholds", THRESHOLD, CALIBRATED_SCALES),
        ("shape_thresholds", THRESHOLD, CALIBRATED_SCALES),
    ],
    align=True,
)

TONE_STATE = np.dtype(
    [("frame_count", "i8"), ("thresholds", THRESHOLD, ZONE_COUNT), ("is_held", "?")], align=True
)

MODEL_STATE = np.dtype(
    [
        # Slot 0 starts at the last change, and each other slot at a candidate split point.
        ("covariances", "f8", (MODEL_CELLS, SPLIT_COUNT)),  # a packed lower triangle per slot
        ("prefix_costs", "f8", SPLIT_COUNT),  # n ln(variance) from the last change to the split
        ("ages", "i8", SPLIT_COUNT),  # in blocks; 0 for a free slot
        ("start_indices", "i8", SPLIT_COUNT),
        ("dispersions", "f8", OCTAVE_COUNT),  # the mean GLR per parameter, by log2 of the age
        ("dispersion_counts", "f8", OCTAVE_COUNT),
        ("origin", "f8"),  # is subtracted from the samples
        ("total_cost", "f8"),
        ("best_slot", "i8"),
        ("block_count", "i8"),
        ("threshold", THRESHOLD),
    ],
    align=True,
)

VALUE_TEST = np.dtype(
    [("pyramid", PYRAMID), ("thresholds", THRESHOLD, CALIBRATED_SCALES)], align=True
)

SEASON_STATE = np.dtype(
    [
        ("slot", "i8"),  # the number of the current slot, from the stream's start
        ("value_sum", "f8"),
        ("value_count", "i8"),
        ("daily_mean", "f8"),
        ("plain_error", "f8"),  # this and the next three: mean absolute errors of predictions
        ("pattern_error", "f8"),
        ("daily_error", "f8"),
        ("weekly_error", "f8"),
        ("has_used_week", "?"),
        ("test", VALUE_TEST),
    ],
    align=True,
)

CHANNEL_STATE = np.dtype(
    [
        ("trigger", TRIGGER),
        ("quality", QUALITY),
        ("statistic", "f8"),  # this and the next: of the best finding since the last frame
        ("threshold", "f8"),
        ("has_result", "?"),  # whether that finding is newer than the last frame
        ("block_variance", "f8"),  # the usual variance within a block
        ("event_peaks", "f8", (FAMILY_COUNT, 2)),  # the two highest scores of past events
        ("window", WINDOW_STATE),
        ("impulse", IMPULSE_STATE),
        ("bands", BAND_STATE),
        ("tone", TONE_STATE),
        ("model", MODEL_STATE),
        ("mean", VALUE_TEST),
        ("activity", VALUE_TEST),
        ("season", SEASON_STATE),
    ],
    align=True,
)


class Spectra(NamedTuple):
    """One channel's float32 vectors over the bins of a window. Powers include the gain."""

    background: Pointer  # the mean periodogram of the first difference
    floor: Pointer  # added to the background and to each periodogram
    whitener: Pointer  # 1 / (background + floor)
    log_background: Pointer  # ln(background + floor)
    candidate: Pointer  # the mean periodogram in the second half of a long event
    trail: Pointer  # ln of the ratio to the background, averaged over a window
    bin_moments: Pointer  # the trail's fourth moment; 1 for Gaussian noise
    bin_weights: Pointer  # inverse dispersions
    log_power_sums: Pointer  # of the band test's current block
    power_sums: Pointer  # two rows: one per training block
    trail_sums: Pointer  # two rows of fourth powers
    differences: Pointer  # four rows: the scaled first differences of up to two windows


SPECTRA_ROWS = 17


class ToneSpectra(NamedTuple):
    """One channel's float32 vectors over the bins of the long transform."""

    reference: Pointer  # the mean ln(power), without the gain
    deviation: Pointer  # the moving average of ln(power) minus the reference
    variance: Pointer  # of `deviation`


class Context(NamedTuple):
    """Everything that a test needs to process one channel."""

    config: Struct
    state: Struct
    spectra: Spectra
    tones: ToneSpectra
    slot_means: Pointer  # of the last three weeks
    samples: Pointer  # indexed by sample index
    fft_table: Pointer
    tone_fft_table: Pointer
    bin_tables: Pointer  # see `build_bin_tables`
    log: Array  # of the trigger's transitions
    log_counter: Array


@register_inline
def get_spectra(rows: Pointer, width: int) -> Spectra:
    """Return the vectors of `width` bins that start at `rows`."""
    return Spectra(
        background=get_pointer(rows, 0),
        floor=get_pointer(rows, width),
        whitener=get_pointer(rows, 2 * width),
        log_background=get_pointer(rows, 3 * width),
        candidate=get_pointer(rows, 4 * width),
        trail=get_pointer(rows, 5 * width),
        bin_moments=get_pointer(rows, 6 * width),
        bin_weights=get_pointer(rows, 7 * width),
        log_power_sums=get_pointer(rows, 8 * width),
        power_sums=get_pointer(rows, 9 * width),
        trail_sums=get_pointer(rows, 11 * width),
        differences=get_pointer(rows, 13 * width),
    )


@register_inline
def get_tone_spectra(rows: Pointer, width: int) -> ToneSpectra:
    """Return the vectors of `width` bins that start at `rows`."""
    return ToneSpectra(get_pointer(rows, 0), get_pointer(rows, width), get_pointer(rows, 2 * width))


def get_vector_views(vectors: Array, config: Struct) -> dict[str, Array]:
    """Return views of `vectors` (..., floats) by the field names of Spectra and ToneSpectra."""
    width, tone_width = config["window"] // 2, config["tone_size"] // 2
    single_rows = enumerate(Spectra._fields[:-3])
    views = {name: vectors[..., row * width :][..., :width] for row, name in single_rows}
    for row, name in enumerate(ToneSpectra._fields):
        views[name] = vectors[..., SPECTRA_ROWS * width + row * tone_width :][..., :tone_width]
    return views


def allocate_channels(channel_count: int, config: Struct) -> tuple[Array, Array]:
    """Return the CHANNEL_STATE and the float32 vectors of `channel_count` new channels."""
    states = allocate_aligned_zeros(channel_count, dtype=CHANNEL_STATE)
    states["trigger"]["channel"] = np.arange(channel_count)
    states["threshold"] = config["window_thresholds"]["floor"][LEVEL_SCORE]
    for name in ("recent_ratios", "band_moments", "band_weights"):
        states["window"][name] = 1.0
    band_pyramids = states["bands"]["pyramids"]
    for name in ("variance_floor", "first_variance_floor"):
        band_pyramids[name] = config["min_spreads_db"] ** 2
    if config["mode"] == Mode.LEARN:
        for pyramids in (band_pyramids, states["mean"]["pyramid"], states["activity"]["pyramid"]):
            pyramids["has_infinite_memory"] = True

    size = SPECTRA_ROWS * config["window"] + len(ToneSpectra._fields) * config["tone_size"]
    vectors = allocate_aligned_zeros(channel_count, size // 2, dtype=np.float32)
    views = get_vector_views(vectors, config)
    views["bin_moments"][:] = views["bin_weights"][:] = 1.0
    return states, vectors
