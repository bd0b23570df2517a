"""The result of the AR model. Scores and resonances are computed on request."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.errors import check_input
from eefstream.models.ar.config import ArConfig
from eefstream.models.ar.engine import NO_TABLE
from eefstream.models.ar.resonances import find_resonances
from eefstream.models.frames import FRAME_RESULT, ModelFrames
from eefstream.theory.criteria import Rule, compute_ar_score, prepend_threshold_score


class OrderTables(NamedTuple):
    """Consecutive frames under one ceiling P, shaped (frames, channels, P + 1)."""

    variances: Floats
    glr: Floats
    filters: Floats  # [1, a1 ... aP] of the selected order; empty unless they were asked for


class ArFrames(ModelFrames):
    """AR fits of the orders up to `config.max_order`, of which the higher ones can be left out.

    The tables are stored as wide as they were fitted, and padded on access.
    """

    columns = ("peaks_hz", "coefficients")

    def __init__(
        self, shape: tuple[int, int], config: ArConfig, rate: float, has_filters: bool
    ) -> None:
        self.scalars, self.max_order = np.empty(shape, FRAME_RESULT), config.max_order
        self._config, self._rate, self._has_filters = config, rate, has_filters
        # A selection shares `_tables`, and `_rows` are its rows among those first allocated.
        self._rows: range | Array = range(shape[0])
        self._tables: list[tuple[int, OrderTables]] = []

    def allocate_tables(self, start_row: int, ceiling: int) -> OrderTables:
        """Return uninitialised tables that replace those of the frames from `start_row` on."""
        frame_count, channel_count = self.scalars.shape
        shape = frame_count - start_row, channel_count, ceiling + 1
        filters = np.empty(shape) if self._has_filters else NO_TABLE
        tables = OrderTables(np.empty(shape), np.empty(shape), filters)
        self._tables.append((self._rows[start_row], tables))
        return tables

    def select_frames(self, rows: slice | Array) -> Self:
        """Return the frames at `rows`."""
        selection = super().select_frames(rows)
        selection._rows = (
            self._rows[rows] if isinstance(rows, slice) else np.array(self._rows)[rows]
        )
        return selection

    def concatenate_frames(self, later: Self) -> Self:
        """Return these frames, followed by those of `later`."""
        result = type(self)((0, 0), self._config, self._rate, self._has_filters)
        offset = self._rows[-1] + 1
        result.scalars = np.concatenate([self.scalars, later.scalars], dtype=FRAME_RESULT)
        result._rows = np.array([*self._rows, *(offset + row for row in later._rows)])
        result._tables = self._tables + [(offset + row, tables) for row, tables in later._tables]
        return result

    @cached_property
    def variances(self) -> Floats:  # type: ignore[override]
        """The residual variance of each order; above the ceiling, that of the ceiling."""
        return self._assemble_table("variances", self.max_order, repeats_edge=True)

    @cached_property
    def glr(self) -> Floats:  # type: ignore[override]
        """The GLR of each order against order 0; above the ceiling, that of the ceiling."""
        return self._assemble_table("glr", self.max_order, repeats_edge=True)

    @property
    def ceilings(self) -> Array:
        """The highest order that was fitted, for each frame."""
        ceilings = np.empty(len(self), int)
        for start_row, tables in self._tables:
            ceilings[np.greater_equal(self._rows, start_row)] = tables.glr.shape[-1] - 1
        return ceilings

    def compute_rule_scores(self, rule: int) -> Floats:
        """Return the scores of orders 1 and up under `rule`, a `Rule` value."""
        variances = np.maximum(self.variances, 1e-300)
        return compute_ar_score(
            rule,
            self.glr[..., 1:],
            np.arange(1, self.max_order + 1),
            variances[..., :1] / variances[..., 1:],
            self.scalars["sample_count"][..., None],
        )

    @cached_property
    def scores(self) -> Floats:
        """The score of each order. That of order 0 is what the others had to exceed."""
        rule, eefs = self._config.rule, self.compute_rule_scores(Rule.EEF)
        scores = eefs if rule == Rule.EEF else self.compute_rule_scores(rule)
        return prepend_threshold_score(scores, eefs, self._config.threshold)

    @property
    def coefficients(self) -> Floats:
        """a[1..P] of each selected model, in x[n] + sum a[k] x[n-k] = u[n]; 0 past its order."""
        return self.assemble_filters(self.max_order)[..., 1:]

    @cached_property
    def peaks_hz(self) -> Floats:
        """Up to eight resonances of each selected model, ascending and padded with NaN."""
        return find_resonances(self.assemble_filters(self.ceilings.max(initial=1)), self._rate)

    def assemble_filters(self, order: int) -> Floats:
        """Return the filters [1, a1 ...] up to `order`, which is at least every ceiling."""
        check_input(
            self._has_filters, "coefficients were not computed: use Tracker(..., coefficients=True)"
        )
        return self._assemble_table("filters", order, repeats_edge=False)

    def _assemble_table(self, name: str, order: int, repeats_edge: bool) -> Floats:
        shape = *self.scalars.shape, order + 1
        if len(self._tables) == 1 and getattr(self._tables[0][1], name).shape == shape:
            return getattr(self._tables[0][1], name)
        result, rows = np.zeros(shape), np.array(self._rows, int)
        for start_row, tables in self._tables:
            table = getattr(tables, name)[..., : order + 1]
            first, last = np.searchsorted(rows, [start_row, start_row + len(table)])
            selected, width = table[rows[first:last] - start_row], table.shape[-1]
            result[first:last, :, :width] = selected
            result[first:last, :, width:] = selected[..., -1:] if repeats_edge else 0.0
        return result
