"""The zero of the shaft's angle, carried from each window to the next."""

import numpy as np

from eefstream.arrays import Floats
from eefstream.models.harmonics.demodulation import OrderFit


class AngleReference:
    """Joins the angles of overlapping windows, so that phases are steady from frame to frame.

    `knots` are the sample indices of a window's angles, and `hop` is in samples. With `pulses` per
    revolution, a window's angles are 0 at a pulse, and only whole pulses are carried.
    """

    state_names = ("_anchor_index", "_anchor_angle", "_previous_phases")

    def __init__(self, knots: Floats, hop: int, pulses: float | None) -> None:
        self._knots, self._pulses = knots, pulses
        # The middle of the overlap is as near to the centre of one window as to that of the next.
        self._anchor_knot = min(int(np.searchsorted(knots, (knots[-1] + hop) / 2)), len(knots) - 1)
        self._anchor_index, self._anchor_angle = -1, 0.0  # an index of -1 means no anchor yet
        self._previous_phases: list[list[float]] = []

    def advance_window(self, angles: Floats, start_index: int) -> float:
        """Return the revolutions to add to `angles`, of the window from sample `start_index`."""
        knots, offset = self._knots, 0.0
        if self._anchor_index >= 0:
            index = self._anchor_index - start_index
            # Across a gap, extrapolate at the mean speed.
            extrapolation = min(index, 0) * (angles[-1] - angles[0]) / knots[-1]
            offset = self._anchor_angle - float(np.interp(index, knots, angles) + extrapolation)
        if self._pulses:
            offset = round(offset * self._pulses) / self._pulses
        self._anchor_index = start_index + int(knots[self._anchor_knot])
        self._anchor_angle = float(angles[self._anchor_knot]) + offset
        return offset

    def correct_drift(self, offset: float, orders: Floats, fit: OrderFit) -> float:
        """Return `offset`, corrected so that the clearest order of `fit` keeps its phase.

        The integral of an estimated speed drifts, and the vibration is its only reference.
        """
        orders = orders[: fit.glr.shape[1]]
        channel, k = divmod(int((fit.glr / orders).argmax()), len(orders))
        previous = self._previous_phases
        if channel < len(previous) and k < len(previous[channel]):
            error = fit.phases[channel, k] - orders[k] * offset - previous[channel][k]
            correction = float(((error + 0.5) % 1 - 0.5) / orders[k])
            offset += correction
            self._anchor_angle += correction
        self._previous_phases = (fit.phases - orders * offset).tolist()
        return offset
