"""The settings that say where a shaft's speed comes from."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from eefstream.errors import InputError, check_input
from eefstream.quantities import parse_range

MIN_CYCLES_PER_WINDOW = 1.25  # of the difference between adjacent shaft orders, to resolve them
MAX_CYCLES_PER_SAMPLE = 0.48  # of the highest shaft order
DEFAULT_HIGHEST_ORDER = 16
_MAX_ORDER_COUNT = 64  # in a list
_MAX_PULSES = 1e6
_MAX_MAIN_ORDER = 100


class Shaft(NamedTuple):
    """The shaft keywords of `Tracker`. Exactly one of `rpm` and `rpm_channel` is required."""

    rpm: float | str | tuple[float, float] | None = None  # a fixed speed, or a range to search
    rpm_channel: int | None = None  # the column that holds the speed or tachometer pulses
    rpm_scale: float = 1.0  # rpm per unit of that column
    pulses: float | None = None  # tachometer pulses per revolution
    main_order: int | None = None  # the strongest order, as a hint for the search
    half_orders: bool = False
    orders: str | float | Sequence[float] | None = None  # instead of consecutive multiples

    @property
    def order_spacing(self) -> float:
        """The smallest difference between two shaft orders, or between one and 0."""
        if self.orders is None:
            return 0.5 if self.half_orders else 1.0
        return float(np.diff(parse_orders(self.orders), prepend=0).min())


def parse_orders(orders: Any) -> list[float]:
    """Return `orders` ascending and distinct. It is a number, a sequence, or text such as "1,2"."""
    try:
        items = orders.split(",") if isinstance(orders, str) else np.atleast_1d(orders)
        values = sorted({float(item) for item in items})
    except (TypeError, ValueError):
        raise InputError(f"orders must be numbers, such as 1,2,5.415, got {orders!r}") from None
    check_input(
        1 <= len(values) <= _MAX_ORDER_COUNT and all(0 < value < math.inf for value in values),
        f"orders must be 1 to {_MAX_ORDER_COUNT} finite numbers above 0, got {orders!r}",
    )
    return values


def list_orders(shaft: Shaft, count: int) -> list[float]:
    """Return the orders of `shaft`: its list, or else `count` consecutive multiples."""
    if shaft.orders is not None:
        return parse_orders(shaft.orders)
    return [shaft.order_spacing * multiple for multiple in range(1, count + 1)]


def parse_rpm_range(rpm: Any) -> tuple[float, float]:
    """Return the lowest and highest speed of `rpm`: a number, a pair, or "LOW-HIGH"."""
    with suppress(TypeError, ValueError):
        return float(rpm), float(rpm)
    return parse_range(rpm, "rpm", "a speed or LOW-HIGH, such as 900-5000")


def validate_shaft(shaft: Shaft, rate: float, window: int) -> None:
    """Raise `InputError` unless `shaft` is valid for `window` samples at `rate` Hz."""
    check_input(
        (shaft.rpm is None) != (shaft.rpm_channel is None),
        "harmonics need exactly one of --rpm 1800, a range such as --rpm 900-5000, "
        "or --rpm-channel",
    )
    check_input(0 < shaft.rpm_scale < math.inf, f"rpm_scale must be above 0, got {shaft.rpm_scale}")
    check_input(
        shaft.pulses is None or 0 < shaft.pulses < _MAX_PULSES,
        f"pulses must be above 0 and below {_MAX_PULSES:,.0f}, got {shaft.pulses}",
    )
    check_input(
        shaft.main_order in (None, *range(1, _MAX_MAIN_ORDER + 1)),
        f"main_order must be an integer from 1 to {_MAX_MAIN_ORDER}, got {shaft.main_order}",
    )
    check_input(
        shaft.orders is None or not shaft.half_orders,
        "--orders conflicts with --half-orders: list the half orders in --orders",
    )
    if shaft.rpm is None:
        return
    check_input(
        shaft.pulses is None and shaft.rpm_scale == 1,
        "--pulses and --rpm-scale need --rpm-channel, not --rpm",
    )
    low, high = parse_rpm_range(shaft.rpm)
    check_input(0 < low <= high, f"rpm must be above 0, got {shaft.rpm}")
    max_rpm = 60 * MAX_CYCLES_PER_SAMPLE * rate
    check_input(high < max_rpm, f"rpm must be below {max_rpm:g} at {rate:g} Hz, got {high:g}")
    if shaft.orders is not None:
        highest_order = parse_orders(shaft.orders)[-1]
        check_input(
            highest_order * low < max_rpm,
            f"orders must be below {max_rpm / low:.4g} at {low:g} rpm and {rate:g} Hz, "
            f"got {highest_order:g}",
        )
    min_seconds = MIN_CYCLES_PER_WINDOW * 60 / (low * shaft.order_spacing)
    check_input(
        window >= min_seconds * rate,
        f"orders {shaft.order_spacing:g} apart at {low:g} rpm need a --window of over "
        f"{min_seconds:.3g}s, got {window / rate:.3g}s",
    )
