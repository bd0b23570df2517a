"""The detectors that eefstream is compared with. Each imports its package on first use."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, signal

from .runs import find_start_times
from .table import Case, PeerResults

FOCUS_THRESHOLDS = (10, 100, 1000, 10_000)
ADWIN_DELTAS = (0.002, 1e-10, 1e-50, 1e-250)


class StaLta(NamedTuple):
    """The settings of ObsPy's classic STA/LTA. `bands` are the candidate passbands in Hz."""

    rate: float
    bands: list[tuple[float, float]]
    short_seconds: float
    long_seconds: float
    on_ratio: float = 4.0

    def compute_ratio(self, samples, band):
        from obspy.signal.trigger import classic_sta_lta

        samples = samples - np.mean(samples[: round(self.rate)])
        if band:
            sections = signal.butter(4, band, "band", fs=self.rate, output="sos")
            samples = signal.sosfilt(sections, samples)
        lengths = round(self.short_seconds * self.rate), round(self.long_seconds * self.rate)
        return np.nan_to_num(classic_sta_lta(samples, *lengths))

    def find_trigger_times(self, samples, band):
        from obspy.signal.trigger import trigger_onset

        spans = trigger_onset(self.compute_ratio(samples, band), self.on_ratio, 1.5)
        return np.reshape(spans, (-1, 2))[:, 0] / self.rate

    def measure_bands(self, measure, select_best=max) -> PeerResults:
        """Apply `measure` to the unfiltered trigger, and to that of the best band.

        `measure` maps a function from samples to trigger times in seconds to a number.
        """
        results = {
            band: measure(partial(self.find_trigger_times, band=band))
            for band in (None, *self.bands)
        }
        low, high = best_band = select_best(self.bands, key=results.__getitem__)
        return PeerResults(
            f"{results[None]:.3g}", f"{results[best_band]:.3g} ({low:g}-{high:g} Hz)"
        )


def create_sta_lta_case(name, measure, sta_lta: StaLta, select_best=max) -> Case:
    """Create a case that applies `measure` to the start times of eefstream and of STA/LTA."""
    return Case(
        name,
        lambda: f"{measure(partial(find_start_times, rate=sta_lta.rate)):.3g}",
        partial(sta_lta.measure_bands, measure, select_best),
    )


class Change(NamedTuple):
    """The sample at which a peer alarms, and its estimate of the first changed sample."""

    alarm_index: int
    start_index: int


ChangeFinder = Callable[[np.ndarray], list[Change]]


def compute_focus_threshold(samples_per_false_alarm: float) -> float:
    """Return the log-likelihood ratio at which FOCuS has this mean run length on unit noise."""

    def compute_log_error(threshold):
        # The asymptotic run length of the two-sided GLR test for a step of a Gaussian mean.
        run_length = np.sqrt(np.pi / threshold) * np.exp(threshold) / 0.86
        return np.log(run_length / samples_per_false_alarm)

    return optimize.brentq(compute_log_error, 1, 100)


def find_focus_changes(values, threshold: float) -> list[Change]:
    """Run FOCuS for a step of an unknown mean at unit variance. It restarts after each alarm."""
    from changepoint_online import Focus, Gaussian

    changes, detector, restart_index = [], Focus(Gaussian()), 0
    for index, value in enumerate(values.tolist()):
        detector.update(value)
        if detector.statistic() >= threshold:
            changes.append(Change(index, restart_index + detector.changepoint()["changepoint"]))
            detector, restart_index = Focus(Gaussian()), index + 1
    return changes


def find_adwin_changes(values, delta: float = 0.002) -> list[Change]:
    """Run river's ADWIN. A change starts at the oldest sample that its window retains."""
    from river.drift import ADWIN

    changes, detector = [], ADWIN(delta)
    for index, value in enumerate(values.tolist()):
        detector.update(value)
        if detector.drift_detected:
            changes.append(Change(index, index + 1 - int(detector.width)))
    return changes


def normalise_columns(values, training_count: int):
    """Scale each column to zero mean and unit variance over its first `training_count` rows."""
    training = values[:training_count]
    deviations = training.std(axis=0)
    return (values - training.mean(axis=0)) / np.where(deviations > 0, deviations, 1)


def compare_change_finders(measure: Callable[[ChangeFinder], tuple[Any, str]]) -> PeerResults:
    """Report FOCuS and ADWIN at their best settings. `measure` returns a sort key and a cell."""
    _, focus = max(measure(partial(find_focus_changes, threshold=t)) for t in FOCUS_THRESHOLDS)
    _, adwin = max(measure(partial(find_adwin_changes, delta=delta)) for delta in ADWIN_DELTAS)
    return PeerResults(focus=focus, adwin=adwin)
