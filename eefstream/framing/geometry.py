"""Window, hop and max order: their defaults, which follow from the rate, and their limits."""

import math
import re
from numbers import Real

from eefstream.errors import check_input
from eefstream.quantities import parse_time_text, to_integer

MAX_RATE = 1e12
MAX_WINDOW = 2**20
MAX_HOP = 2**24
MAX_CHANNELS = 4096

Band = tuple[float, float] | None
"""The low and high edge in Hz, or None for all frequencies."""


def is_time_text(length: int | str | None) -> bool:
    """Return whether `length` is a duration such as "250ms", and not a sample count."""
    return isinstance(length, str) and not re.fullmatch(r"\s*-?\d+\s*", length)


def _resolve_length(length: int | str, name: str, rate: float, limits: tuple[int, int]) -> int:
    if not isinstance(length, str):
        count = to_integer(length, name)
    elif is_time_text(length):
        count = round(parse_time_text(length, name) * rate)
    else:
        count = int(length)
    check_input(
        limits[0] <= count <= limits[1],
        f"{name} must be {limits[0]} to {limits[1]:,} samples, got {count:,}",
    )
    return count


def check_rate(rate: float) -> None:
    """Raise `InputError` unless `rate` is a valid sample rate in Hz."""
    check_input(
        isinstance(rate, Real) and 0 < rate <= MAX_RATE,
        f"rate must be above 0 and at most {MAX_RATE:g} Hz, got {rate!r}",
    )


def resolve_window(
    rate: float, window: int | str | None, max_order: int | None = None, scale: float = 1
) -> int:
    """Return `window` in samples at `rate` Hz.

    The default is `scale` times that of the AR model, and long enough for `max_order`.
    """
    if window is not None:
        return _resolve_length(window, "window", rate, (8, MAX_WINDOW))
    # Growth with the square root of the rate improves time and frequency resolution equally.
    default: int = 2 ** round(math.log2(scale * min(max(10 * math.sqrt(rate), 64), 4096)))
    if max_order is not None and 3 * max_order > default:
        default = min(2 ** math.ceil(math.log2(4 * max_order)), 4096)
    return default


def resolve_hop(rate: float, hop: int | str | None, window: int) -> int:
    """Return `hop` in samples at `rate` Hz. The default is a quarter of `window` samples."""
    return window // 4 if hop is None else _resolve_length(hop, "hop", rate, (1, MAX_HOP))


def compute_band_bins(band: Band, fft_size: int, rate: float) -> tuple[int, int]:
    """Return the first bin of `band` and the one after its last, without DC and Nyquist."""
    if band is None:
        return 1, fft_size // 2
    low, high = band
    check_input(low < rate / 2, f"band {low:g}-{high:g} Hz is above half the rate, {rate / 2:g} Hz")
    start = min(max(round(low * fft_size / rate), 1), fft_size // 2 - 1)
    stop = min(round(min(high, rate) * fft_size / rate) + 1, fft_size // 2)
    return start, max(stop, start + 1)
