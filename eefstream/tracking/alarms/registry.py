"""Numbers a stream's alarms, and keeps each one on until it is over.

alarm -> detection                   a transient
alarm -> detection -> clear          a lasting change, which recovers or is accepted
alarm -> clear -> detection          an event that is accepted while it is still open
"""

import math
from dataclasses import dataclass, field

from msgspec.structs import replace

from eefstream.detectors.base import Detector
from eefstream.detectors.recovery import RecoveryTest
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.records import Alarm, Clear, ClearReason, Detection, TimedEvent

_ABSENCE_ID = 0  # provisional: a detector counts up from 1, and limits count down from -1
_CONDITION_KINDS = ("limit", "absent")
_MAX_LASTING_COUNT = 16  # or two for each channel, if that is more


@dataclass
class _ActiveAlarm:
    record: Alarm
    index: float  # at which it was raised
    is_open: bool = True  # its detection is still to come
    tests: list[RecoveryTest] = field(default_factory=list)  # of the channels yet to recover


@dataclass
class _Recovery:
    test: RecoveryTest
    index: int

    def is_undone(self, change: RecoveryTest) -> bool:
        """Return whether `change` is this recovery itself, or was reversed by it."""
        if change.channel != self.test.channel or not self.test.start <= change.start <= self.index:
            return False
        is_simultaneous = change.start >= self.index - 2 * self.test.confirmation_length
        is_opposite = change.direction * self.test.direction < 0
        return (is_simultaneous and is_opposite) or self.test.is_same_feature(change)


class AlarmRegistry:
    """The alarms of `stream`, at `rate` Hz, from `detector`, from limits and from absence.

    A change is accepted `auto_accept_seconds` after its alarm, if that is not None.
    """

    state_names = ("_active", "_ids", "_recoveries", "alarm_count", "absence")

    def __init__(
        self, stream: str, rate: float, detector: Detector | None, auto_accept_seconds: float | None
    ) -> None:
        self._stream, self._rate, self._detector = stream, rate, detector
        self._auto_accept_length = rate * (auto_accept_seconds or math.inf)
        self._active: dict[int, _ActiveAlarm] = {}  # by id
        self._ids: dict[int, int] = {}  # of open events, by provisional id
        self._recoveries: dict[int, list[_Recovery]] = {}  # the latest ones, by channel
        self.alarm_count = 0
        self.absence: Alarm | None = None
        """The alarm of the current silence, even if it was accepted."""

    def __bool__(self) -> bool:
        return bool(self._active)

    @property
    def active_alarms(self) -> list[Alarm]:
        """The alarms that are on, oldest first."""
        return [alarm.record for alarm in self._active.values()]

    def process_events(self, events: list[TimedEvent], buffer: FrameBuffer) -> list[TimedEvent]:
        """Return `events` with their final ids, and the clears up to the end of `buffer`.

        `events` are those of the latest block of `buffer`, in the order in which they were raised.
        """
        output: list[TimedEvent] = []
        for index, event in events:
            output += self._advance_tests(buffer, index)
            if isinstance(event, Alarm):
                output.append(self._open_alarm(event, index))
            elif isinstance(event, Detection):
                output += self._close_event(event, index)
            else:
                output.append(TimedEvent(index, event))
        return output + self._advance_tests(buffer, buffer.end_index)

    def accept_alarms(self, index: int) -> list[TimedEvent]:
        """Accept every alarm that is on at sample `index`."""
        return [self._accept_alarm(alarm_id, index) for alarm_id in list(self._active)]

    def detach_detector_events(self) -> None:
        """Keep the open events of a replaced detector in alarm, until they are accepted."""
        for provisional_id in [key for key in self._ids if key > _ABSENCE_ID]:
            if alarm := self._active.get(self._ids.pop(provisional_id)):
                alarm.is_open = False

    def open_absence(self, start_index: int, index: float) -> list[TimedEvent]:
        """Return the alarm at `index` for a silence since `start_index`, unless there is one."""
        if self.absence:
            return []
        t, start = index / self._rate, start_index / self._rate
        self.absence = Alarm(_ABSENCE_ID, t, start, "absent", 1.0, 0.0, stream=self._stream)
        return [self._open_alarm(self.absence, index)]

    def close_absence(self, index: int, channel_count: int, is_cut_short: bool) -> list[TimedEvent]:
        """End the silence that `absence` reports at sample `index`, or at its alarm if later."""
        assert self.absence
        start, end = self.absence.start, max(index / self._rate, self.absence.t)
        self.absence = None
        detection = Detection(
            id=_ABSENCE_ID,
            start=start,
            end=end,
            kind="absent",
            score=1.0,
            peak_hz=0.0,
            channels=list(range(channel_count)),
            cut_short=is_cut_short,
            stream=self._stream,
        )
        return self._close_event(detection, end * self._rate)

    def _get_lasting_length(self) -> int:
        return self._detector.lasting_length if self._detector else 0

    def _open_alarm(self, alarm: Alarm, index: float) -> TimedEvent:
        self.alarm_count += 1
        self._ids[alarm.id] = self.alarm_count
        record = replace(alarm, id=self.alarm_count)
        self._active[record.id] = _ActiveAlarm(record, index)
        return TimedEvent(index, record)

    def _close_event(self, detection: Detection, index: float) -> list[TimedEvent]:
        alarm_id, tests = self._ids.pop(detection.id), []
        if detection.lasting and self._detector:
            tests = self._detector.take_recovery_tests(detection.id)
        output = [TimedEvent(index, replace(detection, id=alarm_id))]
        alarm = self._active.get(alarm_id)
        if alarm is None:  # it was accepted
            return output
        if detection.lasting:
            alarm.is_open, alarm.tests = False, [t for t in tests if not self._is_undone(t)]
            if tests and not alarm.tests:
                output.append(self._clear_alarm(alarm_id, index, "recovered"))
            return output + self._limit_lasting_count(index)
        has_lasted = (detection.end - detection.start) * self._rate > self._get_lasting_length()
        if (has_lasted or detection.kind in _CONDITION_KINDS) and not detection.cut_short:
            return [*output, self._clear_alarm(alarm_id, index, "recovered")]
        del self._active[alarm_id]
        return output

    def _is_undone(self, test: RecoveryTest) -> bool:
        return any(recovery.is_undone(test) for recovery in self._recoveries.get(test.channel, ()))

    def _advance_tests(self, buffer: FrameBuffer, end_index: float) -> list[TimedEvent]:
        """Return the alarms that recover or are accepted automatically up to `end_index`."""
        endings: list[tuple[float, int, RecoveryTest | None]] = []
        for alarm_id, alarm in self._active.items():
            for test in alarm.tests:
                if (index := test.find_recovery(buffer, int(end_index))) is not None:
                    endings.append((index, alarm_id, test))
            accept_index = alarm.index + max(self._auto_accept_length, self._get_lasting_length())
            if accept_index <= end_index and alarm.record.kind not in (
                *_CONDITION_KINDS,
                "flatline",
            ):
                endings.append((accept_index, alarm_id, None))
        output = []
        for ending_index, alarm_id, recovered in sorted(endings, key=lambda ending: ending[:2]):
            if alarm_id in self._active and recovered:
                output += self._apply_recovery(_Recovery(recovered, int(ending_index)))
            elif alarm_id in self._active:
                output.append(self._accept_alarm(alarm_id, ending_index))
        return output

    def _apply_recovery(self, recovery: _Recovery) -> list[TimedEvent]:
        recent = self._recoveries.setdefault(recovery.test.channel, [])
        recent[:] = [*recent[-3:], recovery]
        output = []
        for alarm_id, alarm in list(self._active.items()):
            if alarm.tests:
                alarm.tests = [
                    t for t in alarm.tests if t is not recovery.test and not recovery.is_undone(t)
                ]
                if not alarm.tests:
                    output.append(self._clear_alarm(alarm_id, recovery.index, "recovered"))
        return output

    def _limit_lasting_count(self, index: float) -> list[TimedEvent]:
        """Bound the memory and the cost of a sensor that never returns to an earlier state."""
        lasting_ids = [alarm_id for alarm_id, alarm in self._active.items() if not alarm.is_open]
        if len(lasting_ids) <= _MAX_LASTING_COUNT:
            return []
        # The oldest has the healthy state. An alarm is dropped only for a later one of its channel.
        channels = [self._active[alarm_id].record.channel for alarm_id in lasting_ids]
        for position, channel in enumerate(channels):
            if channel in channels[:position] and channel in channels[position + 1 :]:
                return [self._clear_alarm(lasting_ids[position], index, "superseded")]
        return []

    def _accept_alarm(self, alarm_id: int, index: float) -> TimedEvent:
        alarm = self._active[alarm_id]
        if alarm.is_open and self._detector and alarm.record.kind not in _CONDITION_KINDS:
            self._detector.accept_open_events()
        return self._clear_alarm(alarm_id, index, "accepted")

    def _clear_alarm(self, alarm_id: int, index: float, reason: ClearReason) -> TimedEvent:
        channel = self._active.pop(alarm_id).record.channel
        clear = Clear(alarm_id, index / self._rate, reason, stream=self._stream, channel=channel)
        return TimedEvent(index, clear)
