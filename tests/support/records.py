"""Constructed alarms and detections of stream "a"."""

from eefstream.records import Alarm, Detection

_DEFAULT_FIELDS = {"stream": "a", "id": 1, "start": 1.0, "score": 2.0, "peak_hz": 0.0}

TEMPERATURE_FIELDS = {"channel_names": ["temperature"], "value_before": 60.0, "value_after": 95.0}


def create_alarm(kind, **fields):
    return Alarm(kind=kind, **_DEFAULT_FIELDS | {"t": 2.0, "channel": 0} | fields)


def create_detection(kind, **fields):
    return Detection(kind=kind, **_DEFAULT_FIELDS | {"end": 3.0, "channels": [0]} | fields)
