"""Decodes and validates the records of other trackers. The payloads are untrusted."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from eefstream.formats.timestamps import parse_timestamp
from eefstream.framing.geometry import MAX_CHANNELS, MAX_RATE
from eefstream.mqtt.message import MIN_RATE
from eefstream.mqtt.topics import (
    FILTER_STATUS_LEVEL,
    OFFLINE_PAYLOAD,
    TRACKERS_LEVEL,
    is_own_output,
)
from eefstream.records import AnyRecord, State, Status
from eefstream.states import ConnectionState

MAX_STREAMS = 20_000
_MAX_RECORD_BYTES = 2**18
_MAX_FIELD_VALUE = 1e11  # of a time in seconds, an order or a score
_DECODER: msgspec.json.Decoder[AnyRecord] = msgspec.json.Decoder(AnyRecord)
_TRACKER_STATUS_PATTERN = re.compile(f"(.*/){TRACKERS_LEVEL}/([^/]+)/status")


class _LastState(NamedTuple):
    topic: str
    t: float
    tracker_id: str | None


def _is_valid_record(record: AnyRecord) -> bool:
    values = [getattr(record, name, 0) or 0 for name in ("t", "start", "end", "order", "score")]
    channels = [record.channel or 0, *(getattr(record, "channels", None) or ())]
    if isinstance(record, State) and not all(map(_is_valid_record, record.alarms or ())):
        return False
    if isinstance(record, State) and record.scores:
        if not MIN_RATE < record.rate <= MAX_RATE:
            return False
        channels.append(len(record.scores) - 1)
        values += [order or 0 for order in record.orders]
    return all(0 <= value < _MAX_FIELD_VALUE for value in values) and all(
        0 <= channel < MAX_CHANNELS for channel in channels
    )


class _StatusScope(NamedTuple):
    """The streams that a status topic covers. A shared topic covers those with no `tracker_id`."""

    topic_pattern: str
    tracker_id: str | None

    def contains_stream(self, state: _LastState) -> bool:
        is_same_tracker = state.tracker_id == self.tracker_id
        return is_same_tracker and bool(re.match(self.topic_pattern, state.topic))


def _build_topic_pattern(presence_topic: str) -> str:
    """Return a regular expression for the topics of the tracker that owns `presence_topic`."""
    prefix = presence_topic.removesuffix("status").removesuffix(f"{FILTER_STATUS_LEVEL}/")
    return re.sub("(?<=/)%2B(?=/)", "[^/]*", re.escape(prefix)).removesuffix("%23/")


def _compute_epoch(state: State) -> float | None:
    unix_time = parse_timestamp(state.time)
    return None if unix_time is None else unix_time - state.t


class RecordSubscriber:
    """Calls `on_record` with each valid record, and the Unix time of its sample 0 if known.

    It also generates a status record for each stream whose tracker or broker is unavailable.
    """

    def __init__(self, on_record: Callable[[AnyRecord, float | None], None]) -> None:
        self._on_record = on_record
        self._last_states: dict[str, _LastState] = {}  # of the streams that have not ended
        self._offline_scopes: set[_StatusScope] = set()

    def handle_message(self, topic: str, payload: bytes, tracker_id: str | None = None) -> None:
        """Process `payload` from `topic`, if it is a valid record or presence message.

        `tracker_id` is the publisher of a state record, which only MQTT 5 conveys.
        """
        if len(payload) > _MAX_RECORD_BYTES or not is_own_output(topic, payload):
            return
        if not payload.startswith(b"{"):
            self._handle_presence(topic, payload)
            return
        with suppress(msgspec.DecodeError, ValueError):
            record = _DECODER.decode(payload)
            is_known = record.stream in self._last_states
            if (is_known or len(self._last_states) < MAX_STREAMS) and _is_valid_record(record):
                self._forward_record(topic, record, tracker_id)

    def handle_disconnect(self) -> None:
        """Report every stream as disconnected."""
        for stream in self._last_states:
            self._report_state(stream, ConnectionState.DISCONNECTED)

    def _handle_presence(self, topic: str, payload: bytes) -> None:
        if match := _TRACKER_STATUS_PATTERN.fullmatch(topic):
            scope = _StatusScope(re.escape(match[1]), match[2])
        else:
            scope = _StatusScope(_build_topic_pattern(topic), None)
        self._offline_scopes.discard(scope)
        if payload == OFFLINE_PAYLOAD and len(self._offline_scopes) < MAX_STREAMS:
            self._offline_scopes.add(scope)
            for stream, last_state in self._last_states.items():
                if scope.contains_stream(last_state):
                    self._report_state(stream, ConnectionState.OFFLINE)

    def _forward_record(self, topic: str, record: AnyRecord, tracker_id: str | None) -> None:
        if not isinstance(record, State):
            self._on_record(record, None)
            return
        self._on_record(record, _compute_epoch(record))
        last_state = self._last_states[record.stream] = _LastState(topic, record.t, tracker_id)
        if record.state == ConnectionState.ENDED:
            del self._last_states[record.stream]
        elif any(scope.contains_stream(last_state) for scope in self._offline_scopes):
            # The broker retained this state from a tracker that has stopped.
            self._report_state(record.stream, ConnectionState.OFFLINE)

    def _report_state(self, stream: str, state: ConnectionState) -> None:
        self._on_record(Status(self._last_states[stream].t, state.value, stream=stream), None)
