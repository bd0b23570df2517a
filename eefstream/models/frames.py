"""The result of a model for consecutive frames, and the arrays that users read from it."""

from copy import copy
from typing import Any, Self

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.theory.criteria import compute_eef, prepend_threshold_score

FRAME_RESULT = np.dtype(
    [
        ("statistic", "f8"),  # of the model's own test against order 0
        ("threshold", "f8"),  # that `statistic` must exceed
        ("sample_count", "f8"),  # the effective length of the fit
        ("order", "i4"),
        ("state", "i1"),  # a ChannelState: OK, FLAT or GAP
        ("is_exact", "?"),  # the model leaves less than 1e-10 of the power
    ],
    align=True,
)


class ModelFrames:
    """Uninitialised arrays for a model's result. Their first two axes are (frames, channels).

    A model with more outputs subclasses this, and names them in `columns`.
    """

    columns: tuple[str, ...] = ("peaks_hz",)
    """The model's own arrays, which `Update` exposes as attributes."""
    order_unit: str | None = None
    """What the model order counts, if it is not lags."""

    def __init__(self, frame_count: int, channel_count: int, max_order: int) -> None:
        self.scalars = np.empty((frame_count, channel_count), FRAME_RESULT)
        self.max_order = max_order
        shape = frame_count, channel_count, max_order + 1
        self.variances = np.empty(shape)
        """The residual variance of each order."""
        self.glr = np.empty(shape)
        """Twice the log-likelihood ratio of each order against order 0."""

    def __len__(self) -> int:
        return len(self.scalars)

    @property
    def ceilings(self) -> Array:
        """The highest order that was fitted, for each frame."""
        return np.full(len(self), self.max_order)

    @property
    def scores(self) -> Floats:
        """The score of each order, shaped like `glr`. By default, order k has k parameters."""
        eefs = compute_eef(self.glr[..., 1:], np.arange(1, self.glr.shape[-1]))
        return prepend_threshold_score(eefs, eefs, self.scalars["threshold"])

    @property
    def peaks_hz(self) -> Floats:
        """The frequencies of each frame, on the last axis and padded with NaN."""
        return np.empty((*self.scalars.shape, 0))

    def select_frames(self, rows: slice | Array) -> Self:
        """Return the frames at `rows`: a view for a slice, and a copy for an index array."""
        selection = copy(self)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(selection, name, value[rows])
        return selection

    def concatenate_frames(self, later: Self) -> Self:
        """Return a copy of these frames, followed by those of `later`."""
        result = copy(later)
        for name, value in vars(self).items():
            if isinstance(value, np.ndarray):
                setattr(result, name, np.concatenate([value, vars(later)[name]], dtype=value.dtype))
        return result


class FramesView:
    """The public arrays of `frames`, indexed by `selector` to drop unused axes."""

    def __init__(self, frames: ModelFrames, selector: tuple[Any, ...]) -> None:
        self._frames, self._selector = frames, selector

    @property
    def max_order(self) -> int:
        """The highest order that can be selected."""
        return self._frames.max_order

    @property
    def order(self) -> Any:
        """The model order that the rule selects; 0 for white noise."""
        return self._frames.scalars["order"][self._selector]

    @property
    def variances(self) -> Floats:
        """The residual variance of orders 0 to `max_order`, on the last axis."""
        return self._frames.variances[self._selector]

    @property
    def glr(self) -> Floats:
        """The GLR of each order against white noise (Kay 2005, eq. 36), on the last axis."""
        return self._frames.glr[self._selector]

    @property
    def scores(self) -> Floats:
        """The rule's score of each order, on the last axis. The highest wins."""
        return self._frames.scores[self._selector]

    @property
    def statistic(self) -> Any:
        """The test statistic."""
        return self._frames.scalars["statistic"][self._selector]

    @property
    def threshold(self) -> Any:
        """The threshold that `statistic` is compared with."""
        return self._frames.scalars["threshold"][self._selector]

    @property
    def at_ceiling(self) -> Any:
        """Whether the order is `max_order`, so that the signal may need a higher one."""
        return (self.order == self.max_order) & ~self.exact

    @property
    def exact(self) -> Any:
        """Whether the model leaves less than 1e-10 of the signal's power."""
        return self._frames.scalars["is_exact"][self._selector]
