"""Real recordings as operating states, joined by ramps."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from . import datasets
from .runs import find_alarm_times, learn_background
from .table import Case

WEAR_GAIN = 10 ** (2 / 20)
EXTENDED_SECONDS, EXCERPT_SECONDS = 240, 1
PUMP_FLOW_CHANNELS = [0, 1, 2, 7]  # two accelerations, the current and the flow


class StatePair(NamedTuple):
    """Two simultaneous signals. The first half of each is learned, and the second is tested."""

    first: np.ndarray
    second: np.ndarray
    rate: float
    ramp_seconds: float


def join_states(first, second, ramp_length: int):
    """Return `second`, `first` and `second` again, with `first` in the middle half."""
    count = len(first)
    corners = np.repeat([count // 4, 3 * count // 4], 2) + np.tile([0, ramp_length], 2)
    weights = np.interp(np.arange(count), corners, [0, 1, 1, 0])
    return (first.T * weights + second.T * (1 - weights)).T


def measure_state_pair(pair: StatePair, has_wear: bool) -> str:
    half, ramp_length = len(pair.first) // 2, round(pair.ramp_seconds * pair.rate)
    training = join_states(pair.first[:half], pair.second[:half], ramp_length)
    background = learn_background(training, pair.rate)
    alone = learn_background(pair.first[half // 4 : 3 * half // 4], pair.rate)
    first, second = pair.first[half : 2 * half], pair.second[half : 2 * half]
    find_times = partial(find_alarm_times, rate=pair.rate)
    alarm_count = len(find_times(join_states(first, second, ramp_length), background=background))
    alone_count = len(find_times(first[half // 4 : 3 * half // 4], background=alone))
    cell = f"{len(background.list_states())}; {alarm_count} ({alone_count})"
    if not has_wear:
        return cell
    worn, onset = first.copy(), half // 2
    worn[onset:] *= WEAR_GAIN

    def format_delay(saved):
        delays = find_times(worn, background=saved) - onset / pair.rate
        return f"{delays[delays >= 0][0]:.1f}" if np.any(delays >= 0) else "none"

    return f"{cell}; {format_delay(background)} ({format_delay(alone)})"


def extend_recording(path: Path):
    """Return EXTENDED_SECONDS of cross-faded random excerpts of the first channel, and the rate."""
    samples, rate = soundfile.read(path, always_2d=True)
    samples = samples[:, 0] - samples[:, 0].mean()
    length, rng = 2 * (EXCERPT_SECONDS * rate // 2), np.random.default_rng(0)
    taper = np.sin(np.pi * (np.arange(length) + 0.5) / length)  # keeps the power constant
    extended = np.zeros(EXTENDED_SECONDS * rate + 2 * length)
    for start in range(0, len(extended) - length, length // 2):
        offset = rng.integers(len(samples) - length)
        extended[start : start + length] += taper * samples[offset : offset + length]
    return extended[length:-length], rate


def generate_operating_state_cases(data_directory: Path) -> Iterator[Case]:
    def read_bearing(name):
        return extend_recording(data_directory / "bearing" / name)

    def generate_noise_floor(samples):
        noise = np.random.default_rng(0).standard_normal(len(samples))
        return 0.03 * samples.std() * noise

    healthy, rate = read_bearing("97_normal_1796rpm.wav")
    pairs = {"Bearing and stop": StatePair(healthy, generate_noise_floor(healthy), rate, 2)}
    light, rate = read_bearing("mfpt_OuterRaceFault_vload_1.flac")
    heavy, _ = read_bearing("mfpt_OuterRaceFault_vload_5.flac")
    pairs["Bearing at two loads"] = StatePair(light, heavy, rate, 2)
    sea, rate = extend_recording(data_directory / "hydrophone/ambient_1.flac")
    pairs["Sea noise at two levels, 12 dB apart"] = StatePair(sea, sea / 4, rate, 2)
    for name, pair in pairs.items():
        yield Case(name, partial(measure_state_pair, pair, has_wear=True))
    rows = datasets.read_table(data_directory / "skab/anomaly-free/anomaly-free.csv", ";")
    running = np.array([list(row.values())[1:9] for row in rows], float)
    stopped = running.copy()
    stopped[:, PUMP_FLOW_CHANNELS] = 0.0
    pump = StatePair(running, stopped, 1, 8)
    yield Case("SKAB pump and stop", partial(measure_state_pair, pump, has_wear=False))
