"""Selection among arbitrary models, given their GLR statistics and dimensions."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eefstream.arrays import Floats, to_finite_floats
from eefstream.errors import check_input
from eefstream.theory.criteria import (
    RULES,
    compute_eef,
    compute_penalised_score,
    estimate_embedding,
    prepend_null_score,
    prepend_threshold_score,
)
from eefstream.theory.tables import Tabulated
from eefstream.theory.thresholds import compute_eef_threshold, compute_union_threshold

_RULE_REQUIREMENTS = {"mdl": "samples=N", "laplace": "a prior", "cme": "a linear model"}


class ModelSelection(Tabulated):
    """The result of `select_model`. Arrays have shape (orders,) or (records, orders).

    Order 0 is the reference model, and order i the i-th alternative. `glr` and `dimensions`
    describe the alternatives only. If `threshold` is None, order 0 is never selected.
    """

    def __init__(
        self,
        glr: Floats,
        dimensions: Floats,
        sample_count: int | None,
        rule: str,
        threshold: float | None,
    ) -> None:
        self._glr, self._dimensions, self._sample_count = glr, dimensions, sample_count
        self._eefs, self._excludes_order_zero = compute_eef(glr, dimensions), threshold is None
        self.threshold = threshold or 0.0
        """The threshold on the largest EEF."""
        self.rule = str(rule).lower().replace("bic", "mdl")
        check_input(
            self.rule in (*_RULE_REQUIREMENTS, "eef", "aic"),
            f"unknown rule {rule!r}: choose from eef, mdl, aic",
        )
        scores = self._compute_scores(self.rule)
        check_input(
            scores is not None, f"the rule {rule} needs {_RULE_REQUIREMENTS.get(self.rule)}"
        )
        self.scores = prepend_threshold_score(np.asarray(scores), self._eefs, self.threshold)
        """The score of each order; the maximum is selected. Order 0 includes the threshold."""

    def _compute_scores(self, rule: str) -> Floats | None:
        if rule == "aic" or (rule == "mdl" and self._sample_count):
            return compute_penalised_score(
                RULES[rule], self._glr, self._dimensions, self._sample_count
            )
        return self._eefs if rule == "eef" else None

    @cached_property
    def order(self) -> Any:
        """The selected order: an int, or an array of shape (records,)."""
        min_order = int(self._excludes_order_zero)
        order = self.scores[..., min_order:].argmax(axis=-1) + min_order
        return order if np.ndim(order) else int(order)

    @property
    def glr(self) -> Floats:
        """Twice the log-likelihood ratio of each order against order 0."""
        return prepend_null_score(self._glr)

    @property
    def eta(self) -> Floats:
        """The estimated embedding parameter of each order, from 0 (no evidence) to below 1."""
        return prepend_null_score(estimate_embedding(self._glr, self._dimensions))

    def criteria(self) -> dict[str, Floats]:
        """Return the GLR and each rule's score against order 0, by name. Higher is better."""
        scores = {
            rule: self._compute_scores(rule) for rule in ("eef", "mdl", "aic", "cme", "laplace")
        }
        return {"glr": self.glr} | {
            rule: prepend_null_score(score) for rule, score in scores.items() if score is not None
        }


def validate_alternatives(
    glr: ArrayLike, dimensions: ArrayLike, nested: bool
) -> tuple[Floats, Floats]:
    """Return `glr` (..., models) and `dimensions` (models,) as arrays, or raise `InputError`."""
    statistics = np.atleast_1d(to_finite_floats(glr, "glr"))
    parameter_counts = np.atleast_1d(to_finite_floats(dimensions, "dimensions"))
    check_input(
        parameter_counts.shape == statistics.shape[-1:]
        and len(parameter_counts)
        and statistics.ndim <= 2,
        f"glr has shape {statistics.shape} and dimensions {parameter_counts.shape}: "
        "give one for each model",
    )
    check_input(
        parameter_counts.min() > 0,
        f"dimensions must be above 0, got {parameter_counts.min():g}: omit the reference model",
    )
    is_increasing = (
        np.diff(parameter_counts, prepend=0).min() >= 1 and not (parameter_counts % 1).any()
    )
    check_input(
        is_increasing or not nested,
        f"dimensions must be increasing integers if nested=True, got {parameter_counts.tolist()}",
    )
    return statistics, parameter_counts


def compute_selection_threshold(pfa: float, dimensions: Floats, nested: bool) -> float:
    """Return the threshold on the largest EEF: exact if `nested`, otherwise a union bound."""
    if nested:
        return compute_eef_threshold(pfa, tuple(dimensions.astype(int).tolist()))
    return compute_union_threshold(pfa, tuple(dimensions.tolist()))


def select_model(
    glr: ArrayLike,
    dimensions: ArrayLike,
    rule: str = "eef",
    pfa: float = 0.01,
    *,
    samples: int | None = None,
    nested: bool = False,
) -> ModelSelection:
    """Select among arbitrary models by l - k (ln(l / k) + 1) (Kay 2005, eq. 32).

    The order counts models from 1. It is 0 unless the largest EEF exceeds a threshold.

    Args:
        glr: Each model's l, twice its log-likelihood ratio against one reference model. Shape
            (models,) or (records, models).
        dimensions: The number k of parameters that each model adds. Shape (models,).
        rule: "eef", "mdl" (or "bic") or "aic".
        pfa: Upper bound on the probability of an order above 0 under the reference model. With
            `pfa=1` the order is never 0.
        samples: The sample count N of a record, which MDL requires.
        nested: Whether each model contains the previous one. If so, `pfa` is exact.

    >>> selection = select_model([3.0, 40.0, 41.0], dimensions=[1, 2, 3])
    >>> selection.order, selection.eta.round(2)
    (2, array([0.  , 0.67, 0.95, 0.93]))
    """
    statistics, parameter_counts = validate_alternatives(glr, dimensions, nested)
    check_input(samples is None or samples >= 1, f"samples must be at least 1, got {samples}")
    threshold = None if pfa == 1 else compute_selection_threshold(pfa, parameter_counts, nested)
    return ModelSelection(statistics, parameter_counts, samples, rule, threshold)
