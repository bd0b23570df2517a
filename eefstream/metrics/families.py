"""Defines each metric, and selects the series that fit the limit."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from eefstream.metrics.snapshots import StreamSnapshot, TrackerSnapshot
from eefstream.states import ChannelState

MAX_SERIES = 20_000  # of streams and channels

Labels = dict[str, str]
Series = Iterable[tuple[Labels, float]]
_Subjects = list[tuple[Labels, Any]]


class Family(NamedTuple):
    """A metric. `get_series` takes a snapshot. A counter's name ends with `_total`."""

    name: str
    description: str
    get_series: Callable[[Any], Series]

    @property
    def type(self) -> Literal["counter", "gauge"]:
        """The Prometheus metric type."""
        return "counter" if self.name.endswith("_total") else "gauge"


def _read_field(name: str) -> Callable[[Any], Series]:
    return lambda snapshot: [({}, getattr(snapshot, name))]


def _read_target_field(name: str) -> Callable[[TrackerSnapshot], Series]:
    return lambda tracker: [({"target": key}, n) for key, n in getattr(tracker, name).items()]


def _get_channel_labels(stream: StreamSnapshot, channel: int) -> Labels:
    return {"channel": str(channel), "channel_name": stream.channel_names.get(channel, "")}


def _list_channel_series(stream: StreamSnapshot, values: Mapping[int, float]) -> Series:
    return [(_get_channel_labels(stream, channel), value) for channel, value in values.items()]


def _read_level_field(name: str) -> Callable[[StreamSnapshot], Series]:
    return lambda stream: [
        (_get_channel_labels(stream, channel) | {"unit": level.unit}, getattr(level, name))
        for channel, level in stream.levels.items()
    ]


_STREAM_FAMILIES = (
    Family(
        "stream_state", "1 for the stream's current state.", lambda s: [({"state": s.state}, 1)]
    ),
    Family("stream_alarm", "Whether an alarm is active.", lambda s: [({}, bool(s.active_kinds))]),
    Family(
        "stream_alarm_kind",
        "1 for each kind of active alarm.",
        lambda s: [({"kind": kind}, 1) for kind in s.active_kinds],
    ),
    Family("stream_alarms_total", "Alarms raised.", _read_field("alarm_count")),
    Family(
        "stream_last_alarm_timestamp_seconds",
        "Unix time of the latest alarm.",
        lambda s: [({"kind": s.last_alarm[0]}, s.last_alarm[1])] if s.last_alarm else [],
    ),
    Family("stream_sample_age_seconds", "Time since the last sample.", _read_field("age_seconds")),
)
_CHANNEL_FAMILIES = (
    Family(
        "channel_score",
        "Recent peak of the detector's statistic divided by its threshold.",
        lambda s: _list_channel_series(s, s.scores),
    ),
    Family("channel_order", "Stable model order.", lambda s: _list_channel_series(s, s.orders)),
    Family("channel_level_mean", "Mean of the last minute or burst.", _read_level_field("mean")),
    Family("channel_level_rms", "RMS about that mean.", _read_level_field("rms")),
)
_UP_FAMILY = Family("tracker_up", "Whether the tracker is running.", _read_field("is_up"))
_TRACKER_FAMILIES = (
    Family("samples_total", "Samples tracked, of one channel.", _read_field("sample_count")),
    Family("lost_samples_total", "Samples in gaps.", _read_field("lost_sample_count")),
    Family("bad_messages_total", "MQTT messages rejected.", _read_field("bad_message_count")),
    Family("lag_seconds", "Largest delay of a live stream.", _read_field("lag_seconds")),
    Family("input_queue_bytes", "MQTT input not yet tracked.", _read_field("input_queue_bytes")),
    Family("queued_outputs", "Outputs that wait for a sink.", _read_field("queued_output_count")),
    Family("target_queued_messages", "Undelivered messages.", _read_target_field("queued_counts")),
    Family(
        "target_dropped_messages_total",
        "Messages that will never be delivered.",
        _read_target_field("dropped_counts"),
    ),
)
_OMISSION_FAMILIES = (
    Family("omitted_series", "Series over the limit.", _read_field("omitted_series_count")),
    Family("omitted_streams", "Streams with no series.", _read_field("omitted_stream_count")),
)


def _count_stream_series(stream: StreamSnapshot) -> int:
    return 4 + len(stream.active_kinds) + (stream.last_alarm is not None)


def _count_channel_series(stream: StreamSnapshot) -> int:
    return len(stream.scores) + len(stream.orders) + 2 * len(stream.levels)


def _rank_stream(subject: tuple[Labels, StreamSnapshot]) -> tuple[bool, bool, float]:
    """Active alarms come first, then bad states, then the most recent alarms."""
    stream = subject[1]
    is_healthy = stream.state in (ChannelState.OK.label, ChannelState.WARMING.label)
    return not stream.active_kinds, is_healthy, -stream.last_alarm[1] if stream.last_alarm else 0.0


class _Selection:
    """Those of `streams` whose own series, and whose channels' series, fit `max_series`."""

    def __init__(self, streams: _Subjects, max_series: int) -> None:
        self._free_count, self.omitted_series_count = max_series, 0
        self.streams: _Subjects = []
        self.channels: _Subjects = []
        for labels, stream in sorted(streams, key=_rank_stream):
            if self._reserve_series(_count_stream_series(stream), bool(stream.active_kinds)):
                self.streams.append((labels, stream))
            else:
                self.omitted_series_count += _count_channel_series(stream)
        for labels, stream in self.streams:
            if self._reserve_series(_count_channel_series(stream)):
                self.channels.append((labels, stream))
        self.omitted_stream_count = len(streams) - len(self.streams)

    def _reserve_series(self, count: int, is_required: bool = False) -> bool:
        if count > self._free_count and not is_required:
            self.omitted_series_count += count
            return False
        self._free_count -= count
        return True


def _generate_series(family: Family, subjects: _Subjects) -> Series:
    for subject_labels, snapshot in subjects:
        for labels, value in family.get_series(snapshot):
            yield subject_labels | labels, value


def generate_families(
    trackers: Sequence[TrackerSnapshot], max_series: int = MAX_SERIES
) -> Iterator[tuple[Family, Series]]:
    """Yield each metric with a lazy iterator over its series in `trackers`.

    Only the series of streams with an active alarm can exceed `max_series`.
    """
    all_trackers: _Subjects = [({"tracker": tracker.name}, tracker) for tracker in trackers]
    running = [(labels, tracker) for labels, tracker in all_trackers if tracker.is_up]
    streams = [
        (labels | {"stream": stream.name}, stream)
        for labels, tracker in running
        for stream in tracker.streams
    ]
    selection = _Selection(streams, max_series)
    groups: list[tuple[Sequence[Family], _Subjects]] = [
        ([_UP_FAMILY], all_trackers),
        (_TRACKER_FAMILIES, running),
        (_OMISSION_FAMILIES, [({}, selection)]),
        (_STREAM_FAMILIES, selection.streams),
        (_CHANNEL_FAMILIES, selection.channels),
    ]
    for families, subjects in groups:
        for family in families:
            yield family, _generate_series(family, subjects)
