"""The AR engine's settings: validation, and the form in which kernels read them."""

from typing import NamedTuple

from eefstream.errors import check_input
from eefstream.theory.criteria import get_rule_code
from eefstream.theory.thresholds import compute_white_noise_threshold

MAX_MODEL_ORDER = 512
MIN_FORGET = 0.8


class ArOptions(NamedTuple):
    """The `Tracker` keywords of the AR model."""

    rule: str = "eef"
    demean: bool = True
    pfa: float = 0.01
    forget: float | None = None


class ArConfig(NamedTuple):
    """The validated settings of the kernels. Lengths are in samples."""

    window: int
    hop: int
    max_order: int
    rule: int  # a `Rule` value
    demean: bool
    forget: float  # 1.0 for a rectangular window
    threshold: float  # of the largest EEF, for an order above 0
    allows_order_zero: bool


def compute_effective_length(window: int, forget: float | None) -> int:
    """Return the number of samples that a fit rests on, for the forgetting factor `forget`."""
    if forget is None:
        return window
    check_input(
        MIN_FORGET <= forget < 1, f"forget must be at least {MIN_FORGET} and below 1, got {forget}"
    )
    return round((1 + forget) / (1 - forget))


def build_ar_config(window: int, hop: int, max_order: int, options: ArOptions) -> ArConfig:
    """Validate `max_order` and `options` for `window` and `hop` samples."""
    sample_count = compute_effective_length(window, options.forget)
    limit = min(window, sample_count) // 3
    length_name = "window" if window <= sample_count else "(1 + forget) / (1 - forget)"
    check_input(
        1 <= max_order <= MAX_MODEL_ORDER,
        f"max_order must be 1 to {MAX_MODEL_ORDER}, got {max_order}",
    )
    check_input(
        max_order <= limit,
        f"max_order must be at most {length_name} / 3 = {limit}, got {max_order}",
    )
    return ArConfig(
        window=window,
        hop=hop,
        max_order=max_order,
        rule=get_rule_code(options.rule),
        demean=bool(options.demean),
        forget=float(options.forget or 1),
        threshold=float(compute_white_noise_threshold(options.pfa, max_order, sample_count)),
        allows_order_zero=bool(options.pfa != 1),
    )
