"""Runs of the default detector, through the public API of `Tracker`."""

from typing import NamedTuple

import numpy as np

from eefstream import Tracker
from eefstream.records import Detection


class DetectedEvent(NamedTuple):
    """A detection, and the `t` of its alarm in seconds."""

    alarm_time: float
    detection: Detection


def collect_records(samples, rate, **options):
    tracker = Tracker(rate, **options)
    return tracker.push(samples).events + tracker.close().events


def select_alarm_times(records):
    return np.array([record.t for record in records if record.type == "alarm"])


def find_alarm_times(samples, rate, **options):
    return select_alarm_times(collect_records(samples, rate, **options))


def to_sample_indices(alarm_times, rate):
    """Return the index of the last sample before each alarm, whose `t` is that sample's end."""
    return np.round(np.multiply(alarm_times, rate)).astype(int) - 1


def find_alarm_indices(samples, rate):
    return to_sample_indices(find_alarm_times(samples, rate), rate)


def find_events(samples, rate, **options) -> list[DetectedEvent]:
    records = collect_records(samples, rate, **options)
    alarm_times = {record.id: record.t for record in records if record.type == "alarm"}
    return [
        DetectedEvent(alarm_times[record.id], record)
        for record in records
        if record.type == "detection"
    ]


def find_detections(samples, rate, **options) -> list[Detection]:
    return [event.detection for event in find_events(samples, rate, **options)]


def find_start_times(samples, rate, **options):
    return np.array([detection.start for detection in find_detections(samples, rate, **options)])


def learn_background(samples, rate):
    learner = Tracker(rate, learn=True)
    learner.push(samples)
    return learner.background()
