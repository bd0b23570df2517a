"""Where an event begins, to the sample. Where it ends is the same search with time reversed."""

import numpy as np

from eefstream.arrays import Floats
from eefstream.framing.geometry import Band
from eefstream.models.ar.selection import select_order
from eefstream.records import Kind

SEARCH_WINDOWS = 5  # the search covers this many windows: background first, then the event

_MIN_EVENT_LENGTH = 3
_WHITE_FLOOR = 0.03  # of the RMS difference


def compute_residual(x: Floats, background_length: int) -> Floats:
    """Return the prediction error of `x`, by an AR model of its first `background_length`."""
    x = (x - x[:background_length].mean()) / (np.ptp(x) or 1.0)
    steps = np.abs(np.diff(x))
    if steps.any() and np.mean(steps[:background_length] == 0) > 0.5:
        # Dither a coarsely quantised background, or its next code would be the onset.
        x = x + 0.5 * steps[steps > 0].min() * np.random.default_rng(1).standard_normal(len(x))
    background = x[:background_length]
    # Without a white floor, empty bands would be amplified to full level.
    noise = np.random.default_rng(0).standard_normal(background_length)
    floored = background + _WHITE_FLOOR * np.diff(background).std() * noise
    a = select_order(floored, min(background_length // 8, 12), pfa=0.5).coefficients
    residual = np.convolve(x, np.append(1.0, a))[: len(x)]
    residual[: len(a)] = residual[len(a) : 2 * len(a)]
    return residual


def filter_band(x: Floats, low: float, high: float) -> Floats:
    """Return `x` band-passed from `low` to `high` cycles per sample.

    The filter is causal, because a zero-phase one would ring before a strong onset.
    """
    s = 1j * np.tan(np.pi * np.fft.rfftfreq(2 * len(x)) * 0.9999)
    response = np.ones_like(s)
    if low > 0:
        corner = np.tan(np.pi * low)
        response *= (s * s / (s * s + 2**0.5 * corner * s + corner**2)) ** 2
    if high < 0.45:
        corner = np.tan(np.pi * high)
        response *= (corner**2 / (s * s + 2**0.5 * corner * s + corner**2)) ** 2
    return np.fft.irfft(np.fft.rfft(x, 2 * len(x)) * response)[: len(x)]


def _compute_variance_glr(residual: Floats, direction: int) -> Floats:
    """Return the GLR of a change of variance before each sample, of the sign `direction`."""
    squares = residual**2 + 1e-12 * np.median(residual**2) + 1e-100
    counts = np.arange(1, len(residual))
    before = np.cumsum(squares)[:-1] / counts
    after = np.cumsum(squares[::-1])[-2::-1] / counts[::-1]
    whole = squares.mean()
    glr = counts * np.log(whole / before) + counts[::-1] * np.log(whole / after)
    return np.append(0.0, np.where(direction * (after - before) >= 0, glr, 0.0))


def _compute_suffix_energies(x: np.ndarray) -> Floats:
    """Return |sum of x[n:]|^2 / len(x[n:]) for each n: the energy that a constant explains."""
    return np.abs(np.cumsum(x[::-1])[::-1]) ** 2 / np.arange(len(x), 0, -1)


def trim_padding(x: Floats, window: int) -> Floats:
    """Return what follows the last constant run of a quarter `window`, if that is 2 windows."""
    changes = np.flatnonzero(np.diff(x, prepend=np.nan, append=np.nan))
    runs = np.flatnonzero(np.diff(changes) > window // 4)
    start = changes[runs[-1] + 1] if len(runs) else 0
    return x[start:] if len(x) - start > 2 * window else x


def find_step_onset(x: Floats, earliest: int) -> int:
    """Return the index from which `x` has another mean than x[:earliest]."""
    centred = (x[earliest:] - x[:earliest].mean()) / (np.ptp(x) or 1.0)
    return earliest + int(_compute_suffix_energies(centred).argmax())


def find_onset(residual: Floats, earliest: int, kind: Kind, frequency: float, band: Band) -> int:
    """Return the index at which the background of `residual` gives way to an event of `kind`.

    The first `earliest` samples are background. `frequency` and `band` are in cycles per sample.
    """
    if band:
        residual = filter_band(residual, *band)
    direction = {"level_up": 1, "impulse": 1, "level_down": -1}.get(kind, 0)
    glr = _compute_variance_glr(residual, direction)
    if kind == "tone":
        demodulated = residual * np.exp(-2j * np.pi * frequency * np.arange(len(residual)))
        tone_glr = 2 * _compute_suffix_energies(demodulated) / (np.mean(residual**2) or 1.0)
        glr = max(glr, tone_glr, key=np.max)
    elif kind == "shape" and not band and 0 < frequency < 0.5:
        narrow = filter_band(residual, frequency / 1.5, frequency * 1.5)
        share = 2 * (min(frequency * 1.5, 0.5) - frequency / 1.5)
        glr = max(glr, share * _compute_variance_glr(narrow, 0), key=np.max)
    return earliest + int(glr[earliest : len(residual) - _MIN_EVENT_LENGTH].argmax())


def find_pulse(residual: Floats, earliest: int) -> tuple[int, int]:
    """Return the start and end of the loudest interval of `residual` after `earliest` samples."""
    squares = residual**2 + 1e-100
    ratios = np.minimum(squares[earliest:] / squares[:earliest].mean(), 1e12)
    peak = int(ratios.argmax())
    start, end = peak, peak + 1
    sums = np.append(0.0, np.cumsum(ratios))
    # Each edge maximises the GLR of a higher variance between the two, given the other.
    for _ in range(2):
        counts = np.arange(1, end + 1)
        start = end - _find_best_count(sums[end] - sums[end - counts], counts)
        counts = np.arange(1, len(ratios) - start + 1)
        end = start + _find_best_count(sums[start + counts] - sums[start], counts)
    return earliest + start, earliest + end


def _find_best_count(energies: Floats, counts: np.ndarray) -> int:
    ratios = np.maximum(energies / counts, 1.0)
    return int(counts[(counts * (ratios - 1 - np.log(ratios))).argmax()])


def find_strongest_frequency(x: Floats) -> float:
    """Return the peak of the AR spectrum of `x`, in cycles per sample."""
    if len(x) < 8:
        return 0.0
    a = select_order(x / (np.ptp(x) or 1.0), pfa=1).coefficients
    return float(np.abs(np.fft.rfft(np.append(1.0, a), 4096)).argmin() / 4096)
