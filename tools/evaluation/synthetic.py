"""Clicks and steps of the mean in Gaussian white noise."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from .injection import Trial, create_injection_case
from .peers import StaLta, compute_focus_threshold, find_adwin_changes, find_focus_changes
from .runs import find_alarm_indices
from .table import Case, PeerResults

TRIAL_COUNT = 40
CLICK_RATE = 48_000
CLICK_LENGTH = 8
CLICK_ENERGY_DB = 23  # the sum of squares over the noise variance
STEP_INDEX = 5000
STEP_TIMEOUT_SAMPLES = 1000


def generate_click_trials() -> Iterator[Trial]:
    """Add one click of a random waveform to each stream, 15 to 25 s after its start."""
    rng = np.random.default_rng(5)
    for _ in range(TRIAL_COUNT):
        start_index = rng.integers(15 * CLICK_RATE, 25 * CLICK_RATE)
        original = rng.standard_normal(start_index + CLICK_RATE // 2)
        click = rng.standard_normal(CLICK_LENGTH)
        click *= 10 ** (CLICK_ENERGY_DB / 20) / np.linalg.norm(click)
        changed = original.copy()
        changed[start_index:][:CLICK_LENGTH] += click
        yield Trial(original, changed, start_index / CLICK_RATE)


def generate_click_cases(data_directory: Path) -> Iterator[Case]:
    # On unit noise, 8 squares sum to 8 times this ratio about once an hour.
    sta_lta = StaLta(CLICK_RATE, [(100, 23_000)], CLICK_LENGTH / CLICK_RATE, 1, on_ratio=6.8)
    yield create_injection_case(
        f"A click of {CLICK_LENGTH} samples at {CLICK_RATE} Hz with {CLICK_ENERGY_DB} dB of energy",
        generate_click_trials,
        "impulse",
        sta_lta,
    )._replace(target="≥ 90 %")


def measure_step_delay(find_indices) -> str:
    """Return the median count of samples from a step to its alarm. A miss counts as infinite."""
    rng, delays, false_alarm_count = np.random.default_rng(6), [], 0
    for trial_index in range(TRIAL_COUNT):
        # A random index keeps the step from aligning with a detector's blocks.
        step_index = STEP_INDEX + rng.integers(1024)
        values = rng.standard_normal(step_index + STEP_TIMEOUT_SAMPLES)
        values[step_index:] += (-1) ** trial_index
        offsets = np.array(find_indices(values), float) - step_index
        delays.append(np.min(offsets[offsets >= 0] + 1, initial=np.inf))
        false_alarm_count += np.sum(offsets < 0)
    median = np.median(delays)
    delay = f"{median:g}" if np.isfinite(median) else f"over {STEP_TIMEOUT_SAMPLES}"
    return f"{delay} ({np.isfinite(delays).sum()} of {TRIAL_COUNT}, {false_alarm_count} false)"


def measure_step_peers(rate: float) -> PeerResults:
    """Give FOCuS the true variance and one false alarm an hour. ADWIN has its defaults."""

    def measure_peer(find_changes):
        return measure_step_delay(lambda values: [c.alarm_index for c in find_changes(values)])

    threshold = compute_focus_threshold(3600 * rate)
    return PeerResults(
        focus=measure_peer(partial(find_focus_changes, threshold=threshold)),
        adwin=measure_peer(find_adwin_changes),
    )


def generate_mean_step_cases(data_directory: Path) -> Iterator[Case]:
    for rate in (1, 100):
        yield Case(
            f"A step of the mean by 1 sigma at {rate} Hz: median delay in samples",
            partial(measure_step_delay, partial(find_alarm_indices, rate=rate)),
            partial(measure_step_peers, rate),
            target="≤ 60",
        )
