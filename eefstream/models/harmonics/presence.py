"""The test of whether an estimated speed belongs to a shaft or to noise."""

import math

import numpy as np

from eefstream.arrays import Floats
from eefstream.theory.criteria import compute_eef

# Of the CUSUM that holds a speed through weak frames, in EEF per quarter window.
_DRIFT = 6.0  # above the mean EEF of the best candidate in noise
_MAX_SCORE = 120.0
_FALSE_FRAMES_PER_ALARM = 100  # allows for the hold, and for the refinement of speed and chirp


class PresenceTest:
    """Acquires a speed in a frame whose EEF passes a search threshold, and holds it by a CUSUM.

    Noise has a speed in at most the fraction `pfa` of frames. The search has `candidate_count`
    independent candidates over all channels. `frame_weight` is the hop in quarter windows.
    """

    state_names = ("_score",)

    def __init__(self, pfa: float, candidate_count: float, frame_weight: float) -> None:
        # The union bound, with Chernoff's bound of exp(-EEF / 2) for each candidate.
        self._threshold = 2 * math.log(candidate_count * _FALSE_FRAMES_PER_ALARM / pfa)
        self._frame_weight, self._score = frame_weight, 0.0

    def test_frame(self, glr: Floats) -> bool:
        """Advance one frame, and return whether it has a speed. `glr` is (channels, orders)."""
        parameter_counts = np.arange(2.0, 2 * glr.shape[1] + 1, 2)
        eef = float(compute_eef(glr.cumsum(axis=1), parameter_counts).max())
        if self._score > 0 or eef > self._threshold:
            self._score = min(self._score + self._frame_weight * (eef - _DRIFT), _MAX_SCORE)
        return self._score > 0
