"""Decides from a source's heartbeats when one of its streams is stalled or absent."""

import math
from typing import Any

import msgspec

from eefstream.presence.bursts import BurstSchedule
from eefstream.presence.pauses import PauseHistory
from eefstream.records import Alarm, Clear, ClearReason, Detection, Event
from eefstream.streams import STALL_SECONDS, Heartbeat

_OVERDUE_PERIODS = 1.25  # after which a burst sensor is stalled
_UNSTARTED_ALARM_ID = 0  # a tracker counts from 1


class StreamPresence:
    """The silence of the live stream `stream`.

    It is absent after `expect_seconds`, or if that is None after a timeout that is learned.
    """

    def __init__(self, stream: str, expect_seconds: float | None = None) -> None:
        self._stream, self.expect_seconds = stream, expect_seconds
        self._pauses, self.bursts = PauseHistory(), BurstSchedule()
        self._learned_seconds: float | None = None
        self._is_pause_complete = False  # the source has listened since the last message
        self.silent_seconds = 0.0
        self.holds_values = self.has_received = self.is_absent = self.is_stall_deferred = False
        self.is_awaited = False
        """The stream is named by the user, and has not sent anything yet."""
        self.unstarted_alarm: Alarm | None = None
        """The `absent` alarm of a stream that has no tracker, as it has sent no sample."""

    @property
    def timeout_seconds(self) -> float:
        """The silence that is an absence; infinite if the stream is not expected."""
        learned_seconds = None if self.holds_values else self._learned_seconds
        return self.expect_seconds or learned_seconds or math.inf

    @property
    def is_usual_pause(self) -> bool:
        """Whether the current silence is a pause between bursts, as far as is known."""
        if self.is_absent:
            return False
        if self.bursts.period_seconds:
            return self.silent_seconds < _OVERDUE_PERIODS * self.bursts.period_seconds
        return bool(self.expect_seconds) and self.bursts.can_be_first_burst

    def export_state(self) -> dict[str, Any]:
        """Return what has been learned, as JSON types."""
        state = {"pauses": self._pauses, "bursts": self.bursts, "holds_values": self.holds_values}
        return dict(msgspec.to_builtins(state))

    def restore_state(self, state: dict[str, Any]) -> None:
        """Continue from `state`, a result of `export_state`."""
        self._pauses = msgspec.convert(state["pauses"], PauseHistory)
        self.bursts = msgspec.convert(state["bursts"], BurstSchedule)
        self.holds_values = state["holds_values"]
        self._learned_seconds = self._pauses.compute_timeout()

    def add_heartbeat(self, heartbeat: Heartbeat) -> bool:
        """Advance the time by `heartbeat`, and return whether an absence starts with it."""
        self.silent_seconds += heartbeat.elapsed_seconds
        if heartbeat.is_reconnected:
            self.silent_seconds, self._is_pause_complete = 0.0, False
        if self._stream in heartbeat.received_streams:
            self._end_pause()
        if self.is_absent or self.silent_seconds <= self.timeout_seconds:
            return False
        self.is_absent = True
        return True

    def open_unstarted_alarm(self) -> Alarm:
        """Return the `absent` alarm of a stream without a tracker, whose time is still 0."""
        alarm = Alarm(_UNSTARTED_ALARM_ID, 0.0, 0.0, "absent", 1.0, 0.0, stream=self._stream)
        self.unstarted_alarm = alarm
        return alarm

    def close_unstarted_alarm(self, reason: ClearReason | None) -> list[Event]:
        """Return the records that end that alarm for `reason`, or cut it short if that is None."""
        alarm, self.unstarted_alarm = self.unstarted_alarm, None
        if alarm is None:
            return []
        detection = Detection(
            alarm.id, 0.0, 0.0, "absent", 1.0, 0.0, [], reason is None, stream=self._stream
        )
        if reason is None:
            return [detection]
        return [detection, Clear(alarm.id, 0.0, reason, stream=self._stream)]

    def _end_pause(self) -> None:
        if self._is_pause_complete:
            self._pauses.add_pause(self.silent_seconds, self.is_absent)
            if self._learned_seconds is None or self.silent_seconds > STALL_SECONDS:
                self._learned_seconds = self._pauses.compute_timeout()
        self.silent_seconds, self.is_absent = 0.0, False
        self.has_received = self._is_pause_complete = True
