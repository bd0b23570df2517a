"""False alarms on generated and recorded noise."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import signal

from eefstream import Tracker

from .datasets import SEA_RATE, Recording, read_sea_noise, read_seismic_trace
from .peers import StaLta, create_sta_lta_case
from .runs import select_alarm_times
from .seismic import QUAKE_BANDS
from .table import Case

BLOCK_LENGTH = 2**20


class Noise(NamedTuple):
    """Independent innovations through an all-pole filter.

    `distribution` names a method of NumPy's `Generator`, which takes `parameters`.
    """

    name: str
    target: str
    distribution: str = "standard_normal"
    parameters: tuple[float, ...] = ()
    denominator: tuple[float, ...] = (1, 0)


class Request(NamedTuple):
    rate: float
    false_alarms_per_hour: float
    expected_alarm_count: int


WHITE_NOISE = Noise("Gaussian white noise", "0.3 to 2")
AR_NOISE = Noise("Gaussian AR noise", "0.3 to 2", denominator=(1, -1.2, 0.6))
NOISES = (
    WHITE_NOISE,
    AR_NOISE,
    Noise("Random walk", "≤ 2", denominator=(1, -1)),
    Noise("Student t noise, 3 degrees of freedom", "≤ 2", "standard_t", (3,)),
    Noise("Cauchy noise", "≤ 2", "standard_cauchy"),
)
# The mean interval between requested alarms is at least 3,600 samples, and many windows.
REQUESTS = (
    Request(0.01, 0.01, 100),
    Request(1, 1, 100),
    Request(100, 10, 100),
    Request(8000, 120, 40),
    Request(48_000, 240, 30),
)


def count_alarms(tracker: Tracker, noise: Noise, sample_count: int, rng) -> int:
    draw_innovations = getattr(rng, noise.distribution)
    filter_state, alarm_count = np.zeros(len(noise.denominator) - 1), 0
    for start in range(0, sample_count, BLOCK_LENGTH):
        block = draw_innovations(*noise.parameters, size=min(BLOCK_LENGTH, sample_count - start))
        block, filter_state = signal.lfilter([1], noise.denominator, block, zi=filter_state)
        alarm_count += len(select_alarm_times(tracker.push(block).events))
    return alarm_count


def generate_default_rate_cases(data_directory: Path) -> Iterator[Case]:
    rng = np.random.default_rng(0)

    def measure_hourly_rate(rate, hours):
        return f"{count_alarms(Tracker(rate), AR_NOISE, 3600 * hours * rate, rng) / hours:.2f}"

    for rate, hours in ((100, 200), (8000, 20)):
        yield Case(
            f"{AR_NOISE.name}, {hours} h at {rate} Hz: an hour",
            partial(measure_hourly_rate, rate, hours),
            target=AR_NOISE.target,
        )

    def measure_weekly_rate(week_count=200, interval_seconds=300):
        sample_count = week_count * 7 * 86_400 // interval_seconds
        tracker, rng = Tracker(1 / interval_seconds), np.random.default_rng(0)
        return f"{count_alarms(tracker, WHITE_NOISE, sample_count, rng) / week_count:.2f}"

    yield Case(f"{WHITE_NOISE.name}, a sample every 5 min: a week", measure_weekly_rate)


def measure_alarm_ratio(noise: Noise, request: Request, seed: int) -> str:
    rate, hourly_rate, expected_count = request
    tracker = Tracker(rate, false_alarms_per_hour=hourly_rate)
    sample_count = round(expected_count / hourly_rate * 3600 * rate)
    alarm_count = count_alarms(tracker, noise, sample_count, np.random.default_rng(seed))
    return f"{alarm_count / expected_count:.2f} ({alarm_count} for {expected_count})"


def generate_requested_rate_cases(data_directory: Path) -> Iterator[Case]:
    for seed, (noise, request) in enumerate(product(NOISES, REQUESTS)):
        yield Case(
            f"{noise.name} at {request.rate:g} Hz: "
            f"alarms over the {request.false_alarms_per_hour:g} an hour asked",
            partial(measure_alarm_ratio, noise, request, seed),
            target=noise.target,
        )


def measure_hourly_events(recording: Recording, find_times) -> float:
    return len(find_times(recording.samples)) * 3600 * recording.rate / len(recording.samples)


def generate_real_noise_cases(data_directory: Path) -> Iterator[Case]:
    recordings = [Recording("Sea noise, 10 min", read_sea_noise(data_directory), SEA_RATE)]
    recordings += [read_seismic_trace(data_directory, n) for n in ("BW.KW1", "CA.STS2", "CH.BALST")]
    sta_lta_by_rate = {
        SEA_RATE: StaLta(SEA_RATE, [(200, 3600)], 0.25, 10),
        1: StaLta(1, [(0.02, 0.1), (0.1, 0.4)], 30, 900),
    }
    for recording in recordings:
        yield create_sta_lta_case(
            f"{recording.name}: events an hour",
            partial(measure_hourly_events, recording),
            sta_lta_by_rate.get(recording.rate, StaLta(recording.rate, QUAKE_BANDS, 1, 15)),
            select_best=min,
        )
