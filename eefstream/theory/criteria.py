"""Rules that turn a likelihood ratio and a parameter count into a score. Higher is better.

Each works on arrays, and on scalars and Lanes inside kernels.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from eefstream.arrays import Floats
from eefstream.errors import InputError
from eefstream.kernels.jit import register_inline
from eefstream.kernels.logarithms import compute_log
from eefstream.kernels.simd import take_maximum


class Rule(IntEnum):
    """An order selection rule. Kernels receive its value as a plain int."""

    EEF = 0
    MDL = 1
    AIC = 2


EEF = Rule.EEF.value
RULES: dict[str, Rule] = {"eef": Rule.EEF, "mdl": Rule.MDL, "bic": Rule.MDL, "aic": Rule.AIC}


def get_rule_code(name: str) -> int:
    """Return the `Rule` value of `name`, a key of `RULES` in either case."""
    try:
        return RULES[name.lower()].value
    except (KeyError, AttributeError):
        raise InputError(f"unknown rule {name!r}: choose from {', '.join(RULES)}") from None


@register_inline
def compute_eef(glr: Any, parameter_count: Any) -> Any:
    """Return l - k (ln(l / k) + 1) where l > k, and 0 elsewhere (Kay 2005, eq. 32).

    l is `glr`, twice the log-likelihood ratio, and k is `parameter_count`. They broadcast.
    """
    ratio = take_maximum(glr * (1.0 / parameter_count), 1.0)
    return parameter_count * (ratio - 1.0 - compute_log(ratio))


@register_inline
def compute_penalised_score(rule: int, glr: Any, parameter_count: Any, sample_count: Any) -> Any:
    """Return l - k ln N for MDL (Kay 2005, eq. 31) or l - 2k for AIC.

    `rule` is a `Rule` value, l is `glr`, k is `parameter_count` and N is `sample_count`.
    """
    if rule == Rule.MDL.value:
        return glr - parameter_count * compute_log(sample_count)
    return glr - parameter_count * 2.0


@register_inline
def compute_ar_score(
    rule: int, glr: Any, order: Any, variance_ratio: Any, sample_count: Any
) -> Any:
    """Return the score of the AR model of `order` under `rule`, a `Rule` value.

    The EEF uses `glr`. MDL and AIC use `variance_ratio`, the residual variance of order 0 divided
    by that of `order`, over all `sample_count` samples (Kay 2005, eq. 37).
    """
    if rule == Rule.EEF.value:
        return compute_eef(glr, order)
    return compute_penalised_score(
        rule, sample_count * compute_log(take_maximum(variance_ratio, 1e-300)), order, sample_count
    )


def estimate_embedding(glr: Any, parameter_count: Any) -> Any:
    """Return the MLE of the embedding parameter, max(0, 1 - k / l) (Kay 2005, eq. 29).

    l is `glr` and k is `parameter_count`.
    """
    return 1.0 - parameter_count / np.maximum(glr, parameter_count)


def prepend_null_score(scores: Floats) -> Floats:
    """Prepend 0, the score of order 0, to the last axis of `scores` (..., orders)."""
    return np.concatenate([np.zeros((*scores.shape[:-1], 1)), scores], axis=-1)


def prepend_threshold_score(scores: Floats, eefs: Floats, threshold: float | Floats) -> Floats:
    """Prepend the score of order 0 to `scores` (..., orders).

    It is the highest where no value of `eefs`, of the same shape, exceeds `threshold`.
    """
    all_scores, deficit = prepend_null_score(scores), threshold - eefs.max(axis=-1)
    null_score = threshold if scores is eefs else 0.0
    all_scores[..., 0] = np.where(deficit > 0, all_scores.max(axis=-1) + deficit, null_score)
    return all_scores
