"""The bands that the window test compares, and their statistics on Gaussian noise."""

import math
from enum import IntEnum

import numpy as np

from eefstream.arrays import Array
from eefstream.kernels.jit import register_inline
from eefstream.kernels.simd import pad_count


class Alternative(IntEnum):
    """The ways in which each band is tested."""

    RISE = 0
    FALL = 1
    LONG_RISE = 2  # of the mean over LONG_STEPS steps


ALTERNATIVE_COUNT = len(Alternative)
LONG_STEPS = 8  # steps are a quarter window apart
LONG_GAIN = 4.44  # the number of independent periodograms that they equal

# Real noise is far more variable at some frequencies, mostly low ones. So shapes and tones have
# a threshold for each zone of frequency.
ZONE_COUNT = 4
MAX_CELLS, MAX_BANDS = 32, 64

_EQUAL_CELLS = 16  # over the whole band; low frequencies get narrower ones

BAND_BANK = np.dtype(
    [
        ("cell_count", "i8"),
        ("band_count", "i8"),
        ("padded_count", "i8"),  # of bands: whole vectors
        ("edges", "i8", MAX_CELLS + 1),  # of the cells, in bins
        ("spans", "i8", (MAX_BANDS, 2)),  # each band's first cell, and the one after its last
        ("inverse_widths", "f8", MAX_BANDS),  # 1 / bins
        ("is_pair", "f8", MAX_BANDS),  # band 0 is all cells, and the next are pairs of them
        ("zones", "f8", MAX_BANDS),  # -1 for band 0
        ("bin_counts", "f8", (ALTERNATIVE_COUNT, MAX_BANDS)),  # independent bins
        ("gaussian_moments", "f8", (ALTERNATIVE_COUNT, MAX_BANDS)),
    ],
    align=True,
)


@register_inline
def get_zone_start(zone: int, fft_size: int) -> int:
    """Return the first bin of `zone`: 0, then 1/32, 1/8 and 1/2 of all, rounded up to 8."""
    return min(((fft_size << 2 * zone) // 256 + 7) & -8, fft_size // 2) if zone else 0


def compute_gaussian_moment(bin_count: float, is_fall: bool = False) -> float:
    """Return E[max(+-ln q, 0)^4], where q is the mean of `bin_count` unit exponentials."""
    y, step = np.linspace(0, (-30 if is_fall else 10) / math.sqrt(bin_count), 300, retstep=True)
    density = np.exp(bin_count * (y - np.exp(y) + math.log(bin_count)) - math.lgamma(bin_count))
    return float(abs(step) * (y**4 @ density))


def build_band_bank(start_bin: int, stop_bin: int, fft_size: int) -> Array:
    """Cut the bins into cells of at most half an octave, and join those into bands."""
    edges, max_width = [start_bin], max((stop_bin - start_bin) // _EQUAL_CELLS, 2)
    while (edge := edges[-1] + min(max(round(0.41 * edges[-1]), 2), max_width)) <= stop_bin - 2:
        edges.append(edge)
    edges.append(stop_bin)
    cell_count = len(edges) - 1
    spans = [(0, cell_count)]
    for width in (2, 4, 8):
        starts = sorted({*range(0, cell_count - width, width // 2), cell_count - width})
        spans += [(start, start + width) for start in starts if width < cell_count]

    bank = np.zeros((), BAND_BANK)
    bank["cell_count"], bank["band_count"] = cell_count, len(spans)
    bank["padded_count"], bank["edges"][: len(edges)] = pad_count(len(spans)), edges
    bank["zones"], bank["gaussian_moments"] = -1, 1.0
    zone_starts = [get_zone_start(zone, fft_size) for zone in range(ZONE_COUNT)]
    for band, (start, stop) in enumerate(spans):
        width = edges[stop] - edges[start]
        bank["spans"][band], bank["inverse_widths"][band] = (start, stop), 1 / width
        if band:
            bank["is_pair"][band] = stop - start == 2
            bank["zones"][band] = np.searchsorted(zone_starts, edges[start], "right") - 1
        # Under a Hann taper the powers of adjacent bins correlate by 4/9, the next by 1/36.
        count = width**2 / (width + 8 / 9 * (width - 1) + max(width - 2, 0) / 18)
        for alternative in Alternative:
            bin_count = count * LONG_GAIN if alternative == Alternative.LONG_RISE else count
            bank["bin_counts"][alternative, band] = bin_count
            bank["gaussian_moments"][alternative, band] = compute_gaussian_moment(
                bin_count, alternative == Alternative.FALL
            )
    return bank
