"""Follows one topic's sender: drops duplicates, and detects restarts and stalls."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eefstream.errors import InputError
from eefstream.mqtt.message import SampleMessage
from eefstream.mqtt.timelines import IndexTimeline, Items, Timeline, create_timeline
from eefstream.states import ConnectionState
from eefstream.streams import STALL_SECONDS, Block, StreamStateChange

_DUPLICATE_WINDOW = 32  # messages; a broker redelivers up to 20
_RATE_TOLERANCE = 0.005  # relative; some senders report a measured rate in each message

_MAX_BURST_SECONDS = 60.0
_IDLE_FACTOR = 10

_MessageKey = tuple[float, int]  # (index or timestamp, hash of the payload)


class _Layout(NamedTuple):
    """The properties that are constant between two restarts of a sender."""

    rate: float
    channel_count: int
    names: tuple[str, ...]
    session_id: int | None

    def is_compatible_with(self, message: SampleMessage) -> bool:
        return (
            abs((message.rate or 0.0) - self.rate) <= _RATE_TOLERANCE * self.rate
            and message.samples.shape[1] == self.channel_count
            and message.names == self.names
            and message.session_id == self.session_id
        )


def _get_layout(message: SampleMessage) -> _Layout:
    return _Layout(message.rate or 0.0, message.samples.shape[1], message.names, message.session_id)


def _compute_message_key(message: SampleMessage, payload: bytes) -> _MessageKey | None:
    """Return the key for duplicate detection, or None if equal payloads can be distinct samples."""
    if message.index is not None:
        return message.index, hash(payload)
    if message.start_time is None:
        return None
    # Above 1 Hz, consecutive single readings can share a value and a whole-second timestamp.
    can_exceed_1_hz = message.rate is None or message.rate > 1
    if len(message.samples) == 1 and can_exceed_1_hz and message.start_time % 1 == 0:
        return None
    return message.start_time, hash(payload)


class _PendingMessage(NamedTuple):
    message: SampleMessage
    arrival_time: float


class _SenderSession:
    """The state between two restarts of a sender."""

    def __init__(self, first_message: SampleMessage, timeline: Timeline) -> None:
        self.layout, self.timeline = _get_layout(first_message), timeline
        self.has_bare_readings = (
            len(first_message.samples) == 1
            and first_message.index is None
            and not first_message.start_time
        )
        self.recent_keys: dict[_MessageKey, None] = {}  # an ordered set

    def add_key(self, key: _MessageKey) -> None:
        self.recent_keys[key] = None
        if len(self.recent_keys) > _DUPLICATE_WINDOW:
            del self.recent_keys[next(iter(self.recent_keys))]

    def is_continued_by(self, message: SampleMessage, elapsed_seconds: float) -> bool:
        """Return whether `message` can be the next one, allowing for a gap or an overlap."""
        return self.layout.is_compatible_with(message) and self.timeline.can_accept_message(
            message, elapsed_seconds
        )

    def compute_index_jump(self, message: SampleMessage) -> int | None:
        """Return the samples from the stream's end to `message`, or None if it is a restart."""
        timeline = self.timeline
        if not (isinstance(timeline, IndexTimeline) and self.layout.is_compatible_with(message)):
            return None
        if message.index is None or message.index <= timeline.first_index:
            return None
        return timeline.compute_start(message) - timeline.end_index


class Sequencer:
    """Converts one topic's messages to the items of `stream`, and passes them to `emit_item`.

    An out-of-sequence message is kept pending. If the next message continues it, the sender has
    restarted; otherwise it is a bad message. If `requires_rate`, every block has a rate. Every
    `now` is a monotonic time in seconds.
    """

    def __init__(
        self,
        stream: str,
        emit_item: Callable[[Block | StreamStateChange], None],
        now: float,
        requires_rate: bool = True,
    ) -> None:
        self.stream, self._emit_item, self._requires_rate = stream, emit_item, requires_rate
        self.bad_message_count, self.last_arrival_time = 0, now
        self._earlier_bad_count = 0  # of the streams that have ended
        self.message_interval = 0.0
        """The estimated time between messages, in seconds."""
        self.is_stalled = False
        self.holds_values = False
        """The sensor is known to report only changes."""
        self.series = ""
        """The series that the stream follows, if its messages name one."""
        self.warning = ""
        """A message for the log, which the caller clears."""
        self._run_start_time = now  # of the messages since the last pause
        self._flush_time = math.inf
        self._sample_interval = 0.0  # of the last block, in seconds
        self._session: _SenderSession | None = None
        self._pending: _PendingMessage | None = None

    @property
    def has_started(self) -> bool:
        """Whether a message has been accepted since the stream last ended."""
        return self._session is not None

    @property
    def is_measuring_rate(self) -> bool:
        """Whether readings have arrived, but too few to give their rate."""
        session = self._session
        return bool(session and not session.layout.rate and not self.get_open_streams())

    def compute_idle_timeout(self, idle_seconds: float) -> float:
        """Return the silence in seconds that ends the stream, which is at least `idle_seconds`."""
        # A short run of messages can be a burst, with the next one still to come.
        is_burst = self.last_arrival_time - self._run_start_time < _MAX_BURST_SECONDS
        factor = _IDLE_FACTOR if is_burst and self.has_started else 1
        return max(factor * idle_seconds, _IDLE_FACTOR * self.message_interval)

    def count_bad_messages(self) -> int:
        """Return the number of messages and rows rejected so far, including in ended streams."""
        count = self._earlier_bad_count + self.bad_message_count
        if self._session and not self.is_measuring_rate:
            count += self._session.timeline.get_dropped_count()
        return count

    def get_open_streams(self) -> list[str]:
        """Return the names of the streams that have started: `stream`, or one for each rate."""
        return list(self._session.timeline.get_sample_counts()) if self._session else []

    def add_message(self, message: SampleMessage, payload: bytes, now: float) -> None:
        """Process `message`, which was parsed from `payload` and arrived at `now`.

        Raises `InputError` if a rate is required and cannot be determined.
        """
        if message.rate is None and self._requires_rate and not message.has_row_times:
            raise InputError("payload has no sample rate: set --rate")
        session, pending, key = self._session, self._pending, _compute_message_key(message, payload)
        if self._is_duplicate(key):
            self.bad_message_count += 1
            return
        if session is None or session.is_continued_by(message, now - self.last_arrival_time):
            self._discard_pending_message()
        elif pending and self._is_jump_confirmed(session, pending.message, message):
            if (session.compute_index_jump(pending.message) or 0) <= 0:
                self.end_stream()
            self._accept_message(pending.message, pending.arrival_time)
        else:
            self._discard_pending_message()
            self._pending = _PendingMessage(message, now)
            return
        self._accept_message(message, now)
        if key and self._session:
            self._session.add_key(key)

    def add_missing_sample(self, now: float) -> bool:
        """Add a NaN sample at `now`. Return False unless messages are bare single readings."""
        if not (self._session and self._session.has_bare_readings):
            return False
        layout = self._session.layout
        samples = np.full((1, layout.channel_count), np.nan)
        self._accept_message(SampleMessage(samples, rate=layout.rate), now)
        return True

    def check_timeouts(self, now: float, is_connected: bool) -> None:
        """Emit the samples that have timed out at `now`, and a stall if `is_connected`."""
        if self._session is None:
            return
        timeline = self._session.timeline
        self._emit_items(timeline.release_items(now))
        silent_seconds = now - self.last_arrival_time
        if now > self._flush_time:
            self._flush_time = math.inf
            self._emit_items(timeline.flush_items(is_final=False))
        is_silent = silent_seconds > max(STALL_SECONDS, 3 * self.message_interval)
        if is_silent and is_connected and not self.is_stalled:
            self.is_stalled = True
            self._emit_items(timeline.flush_items(is_final=False))
            for stream in self.get_open_streams():
                self._emit_item(StreamStateChange(stream, ConnectionState.STALLED))

    def end_stream(self, is_final: bool = False) -> None:
        """End the stream; a later message starts a new one.

        If `is_final`, a pending message can no longer be confirmed, and is counted as bad.
        """
        if is_final:
            self._discard_pending_message()
        sample_counts: dict[str, int] = {}
        if self._session:
            timeline = self._session.timeline
            self._emit_items(timeline.flush_items(is_final=True))
            self.bad_message_count += timeline.get_dropped_count()
            sample_counts = timeline.get_sample_counts()
        for stream, sample_count in (sample_counts or {self.stream: 0}).items():
            self._emit_item(
                StreamStateChange(
                    stream, ConnectionState.ENDED, sample_count, self.bad_message_count
                )
            )
            self._earlier_bad_count += self.bad_message_count
            self.bad_message_count = 0
        self._session = self._pending = None

    def _is_duplicate(self, key: _MessageKey | None) -> bool:
        if not (key and self._session and key in self._session.recent_keys):
            return False
        # After a stall, index 0 is a sender that replays the same recording.
        index_or_timestamp, _ = key
        return not (self._pending or (self.is_stalled and index_or_timestamp == 0))

    def _discard_pending_message(self) -> None:
        if self._pending:
            self.bad_message_count += 1
            self._pending = None
            self.warning = "message skipped: its index, rate or fields do not continue the stream"

    def _create_session(self, first_message: SampleMessage) -> _SenderSession:
        timeline = create_timeline(
            self.stream, first_message, self._requires_rate, self.holds_values
        )
        return _SenderSession(first_message, timeline)

    def _is_jump_confirmed(
        self, session: _SenderSession, pending: SampleMessage, message: SampleMessage
    ) -> bool:
        trial_session = self._create_session(pending)
        trial_session.timeline.add_message(pending, self.last_arrival_time)
        if not trial_session.is_continued_by(message, 0.0):
            return False
        jump = session.compute_index_jump(pending)
        # An index within the most recent messages indicates late delivery, not a restart.
        is_late = jump is not None and 0 < -jump <= _DUPLICATE_WINDOW * len(pending.samples)
        return self.is_stalled or not is_late

    def _accept_message(self, message: SampleMessage, now: float) -> None:
        elapsed_seconds = now - self.last_arrival_time if self._session else 0.0
        session = self._session = self._session or self._create_session(message)
        sample_interval = 1 / message.rate if message.rate else self._sample_interval
        duration = len(message.samples) * sample_interval
        # A decaying peak, whose growth is limited so that one outage does not inflate it.
        self.message_interval = max(
            duration,
            0.8 * self.message_interval,
            min(elapsed_seconds, 4 * self.message_interval + 1),
        )
        if elapsed_seconds > max(STALL_SECONDS, 3 * duration):
            self._run_start_time = now
        if len(message.samples) > 1:  # a burst must not stay in the look-ahead until the next one
            self._flush_time = now + max(STALL_SECONDS, 3 * duration)
        self.last_arrival_time, self._pending, self.is_stalled = now, None, False
        timeline = session.timeline
        self._emit_items(timeline.add_message(message, now))
        if timeline.warning:
            self.warning, timeline.warning = timeline.warning, ""
        if message.is_last:
            self.end_stream()

    def _emit_items(self, items: Items) -> None:
        for item in items:
            if isinstance(item, Block):
                if item.rate:
                    self._sample_interval = 1 / item.rate
                elif self._requires_rate:
                    continue  # too few readings for a rate; the summary counts them as lost
            self._emit_item(item)
