"""What a test reports to the trigger: its current score, and the change that it measures."""

from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np

from eefstream.arrays import Array
from eefstream.kernels.jit import register_inline

Struct: TypeAlias = Any
"""One element of a structured array. Kernels read its fields as attributes."""


class Family(IntEnum):
    """A set of alternatives that reports one finding: that of its best member."""

    WINDOW = 0  # the spectrum of one window, or a `FrameDetector`'s statistic
    IMPULSE = 1  # the energy of 1 to 64 whitened samples
    BANDS = 2  # band levels over 8 windows and more
    TONE = 3  # one bin of a long transform, averaged
    MODEL = 4  # the AR model before and after a split point
    MEAN = 5  # the mean over one block and more
    ACTIVITY = 6  # the mean absolute difference of a slow sensor
    SEASON = 7  # the mean, minus the daily or weekly pattern
    FLATLINE = 8  # a constant run
    BURST = 9  # the first signal between two constant runs, which is only known afterwards


FAMILY_COUNT = len(Family)


class KindCode(IntEnum):
    """The `kind` of a record. Its name in lower case is the label."""

    LEVEL_UP = 0
    LEVEL_DOWN = 1
    SHAPE = 2
    TONE = 3
    MEAN_UP = 4
    MEAN_DOWN = 5
    IMPULSE = 6
    FLATLINE = 7


FINDING = np.dtype(
    [
        ("score", "f8"),  # statistic / threshold
        ("statistic", "f8"),
        ("threshold", "f8"),
        ("length", "i8"),  # the time scale, in samples
        ("onset", "i8"),  # the estimated sample index at which the change began
        ("frequency", "f8"),  # this and the band's edges: cycles per sample
        ("low", "f8"),
        ("high", "f8"),  # 0 if the finding has no band
        ("snr_db", "f8"),
        ("level_db", "f8"),
        ("value_before", "f8"),
        ("value_after", "f8"),
        ("kind", "i1"),  # a KindCode
        ("is_held", "?"),  # its reference is fixed, so that the change never becomes background
    ],
    align=True,
)

RELEASE_SCORE = 0.5  # an open event continues while a score is above this
CLEAR_SCORE = 4.0  # above this, a peak is not the tail of the noise, and is never learned


@register_inline
def set_score(finding: Struct, statistic: float, threshold: float) -> None:
    """Set the `statistic` and `threshold` of `finding`, and their ratio."""
    finding.statistic, finding.threshold = statistic, threshold
    finding.score = statistic / threshold


@register_inline
def clear_scores(findings: Array) -> None:
    """Set the score of every family in `findings` to 0."""
    for family in range(FAMILY_COUNT):
        findings[family].score = 0.0
