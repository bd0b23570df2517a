"""The anti-alias filter of the models that decimate."""

import math

import numpy as np

from eefstream.arrays import Floats
from eefstream.kernels.jit import compile_kernel
from eefstream.kernels.linalg import compute_dot_product
from eefstream.kernels.simd import get_pointer

SAMPLES_PER_CYCLE = 3  # at the band's upper edge, so that nothing aliases into the band
_TAPS_PER_OUTPUT = 48  # a multiple of LANES; the stopband is then 90 dB down


def build_filter(factor: int) -> Floats:
    """Return the taps of the Meyer scaling filter for decimation by `factor`.

    Its power response and its alias sum to a constant, so white noise stays white. The roll-off
    of an ordinary anti-alias filter would take dozens of orders to model.
    """
    length = _TAPS_PER_OUTPUT * factor
    x = np.clip(3 * factor * np.fft.rfftfreq(8 * length) - 1, 0, 1)
    response = np.cos(math.pi / 2 * x**4 * (35 - 84 * x + 70 * x**2 - 20 * x**3))
    taps = np.roll(np.fft.irfft(response), length // 2)[:length]
    return taps / taps.sum()


@compile_kernel
def decimate_rows(samples: Floats, start: int, taps: Floats, factor: int, outputs: Floats) -> None:
    """Fill `outputs` (channels, n). Output i filters `samples` from column `start` + i `factor`."""
    for channel in range(len(outputs)):
        for n in range(outputs.shape[1]):
            x = get_pointer(samples, channel * samples.shape[1] + start + n * factor)
            outputs[channel, n] = compute_dot_product(x, get_pointer(taps, 0), len(taps))
