"""Trials that add a known change to a signal, and the share of them that a detector finds."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from .peers import StaLta
from .runs import find_alarm_times, find_events
from .scoring import match_times
from .table import Case, format_share

SAME_ALARM_SECONDS = 0.05
FREQUENCY_TOLERANCE_HZ = 10


class Trial(NamedTuple):
    """`changed` is `original` with a change from `start` s. Both end at the alarm's deadline."""

    original: np.ndarray
    changed: np.ndarray
    start: float
    tone_hz: float | None = None


def is_caused_by_change(alarm_times, trial: Trial, find_times):
    """Return which alarms follow the change, and are absent from the original signal."""
    is_after_start = np.asarray(alarm_times) >= trial.start
    if not is_after_start.any():
        return is_after_start
    is_original = match_times(find_times(trial.original), alarm_times, SAME_ALARM_SECONDS)
    return is_after_start & ~is_original


def is_classified_correctly(detection, trial: Trial, expected_kind: str) -> bool:
    return detection.kind == expected_kind and (
        trial.tone_hz is None or abs(detection.peak_hz - trial.tone_hz) <= FREQUENCY_TOLERANCE_HZ
    )


def measure_trials(trials: Iterable[Trial], rate: float, expected_kind: str) -> str:
    """Return the trials found and classified correctly, their events, and the median delay."""
    delays, trial_count, correct_count, event_count = [], 0, 0, 0
    for trial in trials:
        trial_count += 1
        events = find_events(trial.changed, rate)
        alarm_times = [event.alarm_time for event in events]
        is_caused = is_caused_by_change(alarm_times, trial, partial(find_alarm_times, rate=rate))
        events = [events[index] for index in np.flatnonzero(is_caused)]
        if events:
            delays.append(min(event.alarm_time for event in events) - trial.start)
            event_count += len(events)
            correct_count += any(
                is_classified_correctly(event.detection, trial, expected_kind) for event in events
            )
    cell = format_share(len(delays), trial_count)
    if delays:
        cell += f", {correct_count} as {expected_kind}, {event_count} events"
        cell += f", delay {np.median(delays):.2g} s"
    return cell


def create_injection_case(
    name: str, generate_trials: Callable[[], Iterable[Trial]], expected_kind: str, sta_lta: StaLta
) -> Case:
    def measure_hit_percent(find_times):
        hits = [
            is_caused_by_change(find_times(trial.changed), trial, find_times).any()
            for trial in generate_trials()
        ]
        return 100 * np.mean(hits)

    return Case(
        f"{name}: % found",
        lambda: measure_trials(generate_trials(), sta_lta.rate, expected_kind),
        partial(sta_lta.measure_bands, measure_hit_percent),
    )
