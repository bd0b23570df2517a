"""A synthetic signal, for running eefstream without a file, device or broker."""

from collections.abc import Iterator

import numpy as np

from eefstream.arrays import Floats
from eefstream.formatting import format_offset
from eefstream.states import ConnectionState
from eefstream.streams import Block, StreamStateChange

RATE, DURATION_SECONDS = 8000, 56
VESSEL, PING, DROPOUT = (12, 22), (32, 33), (42, 45)  # (start, end) in seconds
RESONANCES_HZ, PING_HZ = (810, 1400), 2750

DEMO_CAPTIONS = {
    0: "sea noise, and nothing else",
    VESSEL[0]: f"a vessel, at {RESONANCES_HZ[0]} and {RESONANCES_HZ[1]} Hz",
    VESSEL[1]: "the vessel is gone",
    PING[0]: f"a faint ping at {PING_HZ} Hz",
    DROPOUT[0]: f"a dropout of {DROPOUT[1] - DROPOUT[0]} s",
}


def get_demo_caption(t: float) -> str:
    """Return the caption of the last injected change at or before `t` seconds."""
    start_time = max(start for start in DEMO_CAPTIONS if start <= t)
    return f"Put in at {format_offset(start_time)}: {DEMO_CAPTIONS[start_time]}"


def _filter_noise(noise: Floats, poles: list[tuple[int, float]]) -> Floats:
    """Return `noise` filtered by conjugate `poles`, each (Hz, radius), with unit variance."""
    z = np.exp(-2j * np.pi * np.fft.rfftfreq(len(noise)))
    spectrum = np.fft.rfft(noise)
    for hz, radius in poles:
        spectrum /= 1 - 2 * radius * np.cos(2 * np.pi * hz / RATE) * z + (radius * z) ** 2
    filtered = np.fft.irfft(spectrum, len(noise))
    return filtered / filtered.std()


def generate_demo_blocks() -> Iterator[Block | StreamStateChange]:
    """Yield the demo signal, with a stall at its dropout."""
    noise, sea_poles = (
        np.random.default_rng(1).standard_normal(DURATION_SECONDS * RATE),
        [(120, 0.6)],
    )
    vessel, ping, dropout = (
        slice(start * RATE, end * RATE) for start, end in (VESSEL, PING, DROPOUT)
    )
    samples = 0.03 * _filter_noise(noise, sea_poles)
    samples[vessel] = 0.09 * _filter_noise(
        noise[vessel], [(120, 0.3), *((hz, 0.97) for hz in RESONANCES_HZ)]
    )
    samples[ping] += 0.003 * np.sin(2 * np.pi * PING_HZ / RATE * np.arange(RATE))
    yield Block("demo", 0, RATE, samples[: dropout.start, None], length=len(samples))
    yield StreamStateChange("demo", ConnectionState.STALLED)
    yield Block("demo", dropout.stop, RATE, samples[dropout.stop :, None], length=len(samples))
