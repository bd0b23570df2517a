"""Bearings and slow process sensors."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from scipy import signal

from eefstream import Tracker

from . import datasets
from .datasets import BURST_INTERVAL_SECONDS, BURST_LENGTH
from .peers import StaLta
from .runs import find_detections, find_start_times, learn_background, select_alarm_times
from .scoring import count_overlapped_spans
from .table import Case, PeerResults

BEARING_RATE = 12_000
BASELINE_SHARE = 0.2  # of a bearing's bursts; it includes the run-in
MAX_LISTED_ALARMS = 8
TEMPERATURE_WINDOWS = (
    ("2013-12-10", "2013-12-12"),
    ("2013-12-15", "2013-12-17"),
    ("2014-01-27", "2014-01-29"),
    ("2014-02-07", "2014-02-09"),
)


def read_drive_end(path: Path):
    return soundfile.read(path, always_2d=True)[0][:, 0]


def create_splice_case(fault_name: str, healthy, faulty) -> Case:
    spliced = np.concatenate([healthy / healthy.std(), faulty / faulty.std()])
    sta_lta = StaLta(BEARING_RATE, [(2500, 4000)], 0.05, 2)

    def format_delays(times):
        return ", ".join(f"{t - len(healthy) / BEARING_RATE:+.3f}" for t in times) or "none"

    return Case(
        f"Splice to {fault_name} race fault at equal RMS: s late",
        lambda: format_delays(find_start_times(spliced, BEARING_RATE)),
        lambda: PeerResults(
            format_delays(sta_lta.find_trigger_times(spliced, None)),
            format_delays(sta_lta.find_trigger_times(spliced, sta_lta.bands[0])),
        ),
    )


def generate_bearing_cases(data_directory: Path) -> Iterator[Case]:
    healthy = signal.decimate(read_drive_end(data_directory / "bearing/97_normal_1796rpm.wav"), 4)
    first_half, second_half = np.split(healthy, [len(healthy) // 2])

    def count_events(samples):
        background = learn_background(first_half, BEARING_RATE)
        return str(len(find_detections(samples, BEARING_RATE, background=background)))

    yield Case("Healthy bearing against its first half: events", partial(count_events, second_half))
    for path in datasets.list_files(data_directory, "bearing/1*.wav"):
        faulty, fault_name = read_drive_end(path), path.name.split("_")[1][:5]
        yield create_splice_case(fault_name, healthy, faulty)
        yield Case(
            f"The {fault_name} race fault against the saved state: events",
            partial(count_events, faulty),
        )


def format_warning(alarm_bursts, burst_count: int) -> str:
    """Return the warning time, and the minutes from each alarm to the last burst.

    The warning is the first alarm after the baseline, so that a run-in does not count as one.
    """
    minutes = (burst_count - 1 - alarm_bursts) * BURST_INTERVAL_SECONDS / 60
    warnings = minutes[alarm_bursts >= int(BASELINE_SHARE * burst_count)]
    cell = f"{warnings[0]:g} min" if len(warnings) else "none"
    cell += f"; alarms: {len(minutes)}"
    if 0 < len(minutes) <= MAX_LISTED_ALARMS:
        cell += f" ({', '.join(f'{value:g}' for value in minutes)})"
    return cell


def measure_burst_warning(bursts, rate: int) -> str:
    tracker, records = Tracker(rate), []
    for number, burst in enumerate(bursts):
        records += tracker.push(burst, index=number * BURST_INTERVAL_SECONDS * rate).events
    records += tracker.close().events
    return format_warning(select_alarm_times(records) // BURST_INTERVAL_SECONDS, len(bursts))


def find_rms_alarm_bursts(bursts):
    """Return the bursts at which the RMS rises through the baseline's mean plus 5 sigma."""
    rms = np.sqrt(np.mean(bursts**2, axis=1))
    baseline_count = int(BASELINE_SHARE * len(bursts))
    # The first half is left out, because a run-in would inflate the standard deviation.
    baseline = rms[baseline_count // 2 : baseline_count]
    is_high = rms > baseline.mean() + 5 * baseline.std()
    return np.flatnonzero(np.diff(is_high.astype(int), prepend=0) > 0)


def generate_run_to_failure_cases(data_directory: Path) -> Iterator[Case]:
    for name, samples, rate in datasets.read_recordings(data_directory, "run_to_failure/*.flac"):
        bursts = samples.reshape(-1, BURST_LENGTH)
        life_minutes = (len(bursts) - 1) * BURST_INTERVAL_SECONDS / 60
        rms_warning = format_warning(find_rms_alarm_bursts(bursts), len(bursts))
        yield Case(
            f"{name}, failing after {life_minutes:g} min: warning; alarms (min before failure)",
            partial(measure_burst_warning, bursts, rate),
            reference=f"5 sigma RMS rule {rms_warning}",
        )


def generate_slow_sensor_cases(data_directory: Path) -> Iterator[Case]:
    pump = datasets.read_skab_run(data_directory / "slow/pump_valve_fault.csv")
    first_row, *_, last_row = np.flatnonzero(pump.is_faulty)

    def list_pump_events():
        detections = find_detections(pump.values, 1)
        return ", ".join(f"{d.start:.0f}-{d.end:.0f}" for d in detections) or "none"

    yield Case(f"Pump with a fault at rows {first_row}-{last_row}: events", list_pump_events)
    rows = datasets.read_table(data_directory / "slow/machine_temperature_system_failure.csv")
    temperatures = [float(row["value"]) for row in rows]
    days = [row["timestamp"][:10] for row in rows]
    spans = [
        (300 * days.index(first_day), 300 * days.index(last_day) + 86_400)
        for first_day, last_day in TEMPERATURE_WINDOWS
    ]

    def count_anomaly_hits(hourly_rate):
        detections = find_detections(temperatures, 1 / 300, false_alarms_per_hour=hourly_rate)
        return f"{count_overlapped_spans(spans, detections)} in {len(detections)} events"

    for hourly_rate in (1, 0.002):
        yield Case(
            f"{len(spans)} machine temperature anomalies in 79 days, {hourly_rate} an hour",
            partial(count_anomaly_hits, hourly_rate),
        )
