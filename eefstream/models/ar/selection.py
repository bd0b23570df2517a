"""The model order of whole records: the tracker's engine on one window."""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eefstream.arrays import Floats, to_records
from eefstream.errors import check_input
from eefstream.kernels.simd import LANES
from eefstream.models.ar.config import ArConfig, ArOptions, build_ar_config
from eefstream.models.ar.engine import NO_LAG_SUMS, NO_TABLE, UNIT_WEIGHTS, fit_windows
from eefstream.models.ar.frames import ArFrames
from eefstream.models.ar.lag_sums import count_lags
from eefstream.models.ar.resonances import find_resonances
from eefstream.models.frames import FramesView
from eefstream.quantities import to_integer
from eefstream.states import ChannelState
from eefstream.theory.criteria import RULES, prepend_null_score
from eefstream.theory.tables import Tabulated

_GAP_CODE = ChannelState.GAP.value


@lru_cache(maxsize=64)
def _build_record_config(
    length: int, max_order: int, rule: str, demean: bool, pfa: float
) -> ArConfig:
    return build_ar_config(length, length, max_order, ArOptions(rule, demean, pfa))


class Selection(FramesView, Tabulated):
    """The result of `select_order`. For many records, every array has a first axis over them."""

    _frames: ArFrames

    def __init__(self, records: Floats, config: ArConfig) -> None:
        self._config, self._is_single = config, records.ndim == 1
        count = 1 if self._is_single else len(records)
        # The kernel reads, and ignores, samples on both sides of a window.
        self._margin = count_lags(config.max_order)
        self._samples = np.empty((count, self._margin + records.shape[-1] + LANES))
        self._samples[:, self._margin : -LANES] = records
        frames = self._fit_records(has_filters=False)
        check_input(
            _GAP_CODE not in frames.scalars["state"].tobytes(),
            "x is too large to square: scale it down",
        )
        super().__init__(frames, (0, 0) if self._is_single else (0,))

    def _fit_records(self, has_filters: bool) -> ArFrames:
        """Fit the records as the channels of one frame."""
        count = len(self._samples)
        frames = ArFrames((1, count), self._config, 1.0, has_filters)
        variances, glr, filters = frames.allocate_tables(0, self._config.max_order)
        outputs = frames.scalars, variances, glr, NO_TABLE, filters
        fit_windows(
            self._config,
            UNIT_WEIGHTS,
            NO_LAG_SUMS,
            0,
            self._samples,
            self._margin,
            outputs,
            0,
            count,
        )
        return frames

    @property
    def order(self) -> Any:
        """The model order that the rule selects; 0 for white noise."""
        return int(super().order) if self._is_single else super().order

    @cached_property
    def _filters(self) -> Floats:
        return self._fit_records(has_filters=True).assemble_filters(self.max_order)[self._selector]

    @property
    def coefficients(self) -> Floats:
        """a[1..order] in x[n] + sum a[k] x[n-k] = u[n]; for many records, padded with zeros."""
        return self._filters[1 : self.order + 1] if self._is_single else self._filters[:, 1:]

    def resonances(self, rate: float = 1.0) -> Floats:
        """Return the model's spectral peaks in Hz at `rate` Hz; for many records, NaN-padded."""
        peaks = find_resonances(self._filters, rate)
        return peaks[~np.isnan(peaks)] if self._is_single else peaks

    def criteria(self) -> dict[str, Floats]:
        """Return the residual variance, the GLR and each rule's score, by order."""
        scores = {
            name: prepend_null_score(self._frames.compute_rule_scores(RULES[name])[self._selector])
            for name in ("eef", "mdl", "aic")
        }
        return {"variance": self.variances, "glr": self.glr} | scores


def select_order(
    x: ArrayLike,
    max_order: int | None = None,
    rule: str = "eef",
    demean: bool = True,
    pfa: float = 0.01,
) -> Selection:
    """Select the order of an AR model of one record, or of each row of many.

    Order i scores l - i (ln(l / i) + 1), with l = (N - i) ln(s0 / s_i) (Kay 2005, eqs. 32, 36).

    Args:
        x: Real, finite samples of shape (N,) or (records, N).
        max_order: At most N / 3. The default is at most 10 log10 N.
        rule: "eef", "mdl", "bic" or "aic".
        demean: Whether each record's mean is removed.
        pfa: The probability that white noise gets an order above 0. With 1, there is no
            threshold, as in the paper.

    >>> import numpy as np
    >>> selection = select_order(np.sin(0.3 * np.arange(512)), max_order=16)
    >>> selection.order, bool(selection.exact), selection.coefficients.round(3)
    (2, True, array([-1.911,  1.   ]))
    """
    records = to_records(x, min_length=3)
    length = records.shape[-1]
    if max_order is None:
        max_order = min(length // 3, int(10 * math.log10(length)))
    max_order = to_integer(max_order, "max_order")
    config = _build_record_config(length, max_order, rule, bool(demean), pfa)
    return Selection(records, config)
