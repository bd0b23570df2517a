"""Merges the adjacent tones that together describe one line of wandering frequency.

Steady tones beat, whereas a wandering line keeps its amplitude. So each cluster is demodulated,
and its tones are compared with one sinusoid of smooth phase, by penalised likelihood.
"""

import math
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, Floats

_MAX_GAP_BINS = 16.0  # between adjacent tones of a cluster
_MIN_SPLIT_GAP_BINS = 4.0  # a cluster with such a gap may hold two lines
_MARGIN_BINS = 24  # on each side of a cluster
_MAX_SPAN_BINS = 256  # of a cluster; it bounds the cost of a fit
# Penalties, in units of twice the log-likelihood. A tone's includes the search for its frequency.
_TONE_PENALTY, _TERM_PENALTY = 18.0, 2.5
_LINE_PENALTY = _TONE_PENALTY + 6.0  # a near tie keeps the steady tones, which are more precise
_MAX_AMPLITUDE_TERMS = 4
_TERM_GROWTH = 1.4  # from one count of phase terms to the next
_ITERATION_COUNT = 3
_CERTAIN_POWER_RATIO = 30.0  # of a line to its residual; the Rayleigh envelope of noise gives 4


class Component(NamedTuple):
    """A steady tone or a wandering line. Frequencies are in bins."""

    frequency: float
    phasor: complex  # amplitude, and phase at the first sample
    glr: float
    width: float = 0.0
    tone_count: int = 1  # of the steady tones that it replaces
    is_certain: bool = False  # its amplitude is too steady for a resonance of noise


class _Band(NamedTuple):
    """A cluster's band, shifted down by `first_bin` and sampled at one point for each bin."""

    first_bin: int
    residual: Array  # complex: what no tone explains
    basis: Floats  # from `_build_basis`


def _compute_dft(tones: list[Component], bins: Array, size: int) -> Array:
    """Return the DFT of `size` samples of `tones` at `bins`, scaled to amplitude."""
    frequencies = np.array([tone.frequency for tone in tones])
    phasors = np.array([tone.phasor for tone in tones])
    offsets = np.append(frequencies, -frequencies) - bins[:, None]
    kernel = np.sinc(offsets) / np.sinc(offsets / size)
    kernel = kernel * np.exp(1j * np.pi * offsets * (1 - 1 / size))
    return np.asarray((kernel * np.append(phasors, phasors.conj())).sum(axis=1))


def _extract_band(cluster: list[Component], tones: list[Component], dft: Array, size: int) -> _Band:
    """Return the band of `dft` around `cluster`, without any of `tones`."""
    first_bin = max(int(cluster[0].frequency) - _MARGIN_BINS, 1)
    bins = np.arange(first_bin, min(int(cluster[-1].frequency) + _MARGIN_BINS, size // 2) + 1)
    residual = dft[bins] * (2 / size) - _compute_dft(tones, bins, size)
    return _Band(first_bin, np.fft.ifft(residual, norm="forward"), _build_basis(len(bins)))


def _compute_cost(residual: Array, penalty: float) -> float:
    """Return minus twice the log-likelihood of the complex `residual`, plus `penalty`."""
    return 2 * len(residual) * math.log(np.vdot(residual, residual).real + 1e-300) + penalty


def _build_basis(count: int) -> Floats:
    """Return orthonormal columns of `count` points: a quadratic, then ever faster cosines."""
    t = (np.arange(count) + 0.5) / count
    cosines = np.cos(np.pi * np.outer(t, np.arange(1, count - 2)))
    return np.linalg.qr(np.column_stack([np.vander(t, 3, increasing=True), cosines]))[0]


def _project_onto(basis: Floats, values: Floats) -> Floats:
    return basis @ (values @ basis)


def _fit_wandering_line(cluster: list[Component], band: _Band) -> tuple[list[Component], float]:
    """Return one line for `cluster` and the cost that it saves, or else `cluster` and 0."""
    count, basis = len(band.residual), band.basis
    angles = 2 * np.pi * np.arange(count) / count
    steady = sum(t.phasor * np.exp(1j * (t.frequency - band.first_bin) * angles) for t in cluster)
    samples = band.residual + steady
    # A line may also fade, but a pair of tones would pass as a fading line.
    amplitude_basis = basis[:, : min(max(len(cluster) - 2, 1), _MAX_AMPLITUDE_TERMS)]
    steady_cost = _compute_cost(band.residual, _TONE_PENALTY * len(cluster))
    best_cost, best = steady_cost, None
    ripple = np.abs(samples) - _project_onto(amplitude_basis, np.abs(samples))
    line_penalty = _LINE_PENALTY + _TERM_PENALTY * (amplitude_basis.shape[1] - 3)
    centre = max(cluster, key=lambda tone: abs(tone.phasor)).frequency - band.first_bin
    carrier = centre * angles
    # The tones are free of noise, but the samples also have the parts of the line that they miss.
    for guide in (steady, samples):
        initial_phase = carrier + np.unwrap(np.angle(guide * np.exp(-1j * carrier)))
        term_count = 3
        while term_count <= 2 * count // 3:
            penalty, phase_basis = line_penalty + _TERM_PENALTY * term_count, basis[:, :term_count]
            if _compute_cost(ripple, penalty) > best_cost:  # no phase can explain the ripple
                break
            phase = _project_onto(phase_basis, initial_phase)
            for _ in range(_ITERATION_COUNT):
                rotated = samples * np.exp(-1j * phase)
                phase += _project_onto(phase_basis, rotated.imag) / np.abs(rotated).mean()
            rotated = samples * np.exp(-1j * phase)
            amplitude = _project_onto(amplitude_basis, rotated.real)
            cost = _compute_cost(rotated - amplitude, penalty)
            if cost < best_cost and amplitude.min() > 0:
                best_cost, best = cost, (phase, amplitude)
            term_count = math.ceil(_TERM_GROWTH * term_count)
    if best is None:
        return cluster, 0.0
    phase, amplitude = best
    residual_power = np.mean(np.abs(samples - amplitude * np.exp(1j * phase)) ** 2)
    frequencies = band.first_bin + np.diff(phase) * count / (2 * np.pi)
    # The band's truncation makes the phase ring at both ends of the record.
    interior = frequencies[count // 16 : -(count // 16) or None]
    frequencies = frequencies.clip(interior.min(), interior.max())
    line = Component(
        frequency=float(frequencies.mean()),
        phasor=complex(amplitude.mean() * np.exp(1j * phase[0])),
        glr=sum(tone.glr for tone in cluster),
        width=math.sqrt(12 * frequencies.var()),
        tone_count=len(cluster),
        is_certain=bool(amplitude.min() ** 2 > _CERTAIN_POWER_RATIO * residual_power),
    )
    return [line], steady_cost - best_cost


def _split_at_widest_gap(tones: list[Component]) -> tuple[list[Component], list[Component], float]:
    """Return the `tones` below and above their widest gap, and that gap in bins."""
    gaps = np.diff([tone.frequency for tone in tones])
    index = int(gaps.argmax()) + 1
    return tones[:index], tones[index:], float(gaps.max())


def _merge_cluster(cluster: list[Component], band: _Band) -> tuple[list[Component], float]:
    """Return the best description of `cluster`, and its cost below that of steady tones."""
    if len(cluster) == 1:
        return cluster, 0.0
    lines, gain = _fit_wandering_line(cluster, band)
    lower, upper, gap = _split_at_widest_gap(cluster)
    if gap < _MIN_SPLIT_GAP_BINS:
        return lines, gain
    (lower, lower_gain), (upper, upper_gain) = (_merge_cluster(c, band) for c in (lower, upper))
    if gain > lower_gain + upper_gain:
        return lines, gain
    return lower + upper, lower_gain + upper_gain


def merge_wandering_tones(tones: list[Component], record: Floats) -> list[Component]:
    """Return the ascending `tones` of `record`, with those of each wandering line as one."""
    if not (np.diff([tone.frequency for tone in tones]) <= _MAX_GAP_BINS).any():
        return tones
    dft, pending, components = np.fft.rfft(record), [tones], []
    while pending:
        cluster = pending.pop()
        if len(cluster) == 1:
            components += cluster
            continue
        lower, upper, gap = _split_at_widest_gap(cluster)
        if gap > _MAX_GAP_BINS or cluster[-1].frequency - cluster[0].frequency > _MAX_SPAN_BINS:
            pending += [upper, lower]
        else:
            components += _merge_cluster(cluster, _extract_band(cluster, tones, dft, len(record)))[
                0
            ]
    return components
