"""Turns the transitions of the channels' triggers into alarms and detections."""

from dataclasses import dataclass, field

import numpy as np

from eefstream.arrays import Array
from eefstream.detectors.base import DetectorConfig
from eefstream.detectors.channel_event import ChannelEvent, EventDescriber, EventScales
from eefstream.detectors.findings import Struct
from eefstream.detectors.recovery import RecoveryTest
from eefstream.detectors.trigger import Transition
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.records import Alarm, Detection, TimedEvent


@dataclass
class _StreamEvent:
    id: int
    alarm_index: int
    channels: dict[int, ChannelEvent] = field(default_factory=dict)
    finished: list[ChannelEvent] = field(default_factory=list)
    open_count: int = 0
    is_cut_short: bool = False
    is_lasting: bool = False


class EventMerger:
    """Channel events that overlap are one event, unless its alarm is `merge_length` samples old.

    Without that limit, one channel that stays in alarm would hide the events of all others.
    """

    state_names = ("_events", "_event_ids", "_previous_ends", "_alarm_count", "recovery_tests")

    def __init__(
        self, config: DetectorConfig, merge_length: int, max_impulse_length: int, history: int = 0
    ) -> None:
        self._stream, self._rate, self._merge_length = config.stream, config.rate, merge_length
        band = config.band and (config.band[0] / config.rate, config.band[1] / config.rate)
        self._scales = EventScales(config.rate, config.window, max_impulse_length, band, history)
        self._events: dict[int, _StreamEvent] = {}  # the open ones, by id
        self._event_ids: dict[int, int] = {}  # by channel
        self._previous_ends: dict[int, int] = {}  # by channel
        self._alarm_count = 0
        self.recovery_tests: dict[int, list[RecoveryTest]] = {}
        """Those of each lasting event, by id, until they are taken."""

    @property
    def open_ids(self) -> list[int]:
        """The ids of the events that have an alarm and no detection yet."""
        return list(self._events)

    def process_transitions(self, buffer: FrameBuffer, log: Array) -> list[TimedEvent]:
        """Return the records for `log`, an array of TRIGGER, whose samples are in `buffer`."""
        describer, records = EventDescriber(self._scales, buffer), []
        for row in np.lexsort((log["channel"], log["index"])).tolist():
            trigger = log[row]
            record: Alarm | Detection | None = None
            if trigger["transition"] == Transition.OPENED:
                record = self._open_channel(describer, trigger)
            elif trigger["transition"] < Transition.OPENED:
                record = self._close_channel(describer, trigger)
            else:
                self._update_channel(describer, trigger)
            if record:
                records.append(TimedEvent(int(trigger["index"]), record))
        return records

    def _open_channel(self, describer: EventDescriber, trigger: Struct) -> Alarm | None:
        channel, now = int(trigger["channel"]), int(trigger["index"])
        channel_event = describer.describe_onset(trigger)
        channel_event.start = max(channel_event.start, self._previous_ends.get(channel, 0))
        recent = (e for e in self._events.values() if now - e.alarm_index <= self._merge_length)
        event, alarm = next(recent, None), None
        if event is None:
            self._alarm_count += 1
            event = self._events[self._alarm_count] = _StreamEvent(self._alarm_count, now)
            alarm = Alarm(
                id=event.id,
                t=now / self._rate,
                start=channel_event.start / self._rate,
                stream=self._stream,
                channel=channel,
                **channel_event.fields,
            )
        event.channels[channel], self._event_ids[channel] = channel_event, event.id
        event.open_count += 1
        return alarm

    def _update_channel(self, describer: EventDescriber, trigger: Struct) -> None:
        channel = int(trigger["channel"])
        event = self._events[self._event_ids[channel]].channels[channel]
        if trigger["transition"] == Transition.FADED:
            event.end = describer.find_end(trigger, event)
        else:
            start = describer.revise_onset(trigger, event)
            event.start = max(start, self._previous_ends.get(channel, 0))

    def _close_channel(self, describer: EventDescriber, trigger: Struct) -> Detection | None:
        channel, transition = int(trigger["channel"]), trigger["transition"]
        event = self._events[self._event_ids.pop(channel)]
        channel_event = event.channels[channel]
        end = channel_event.end
        if transition == Transition.OVERTAKEN and not trigger["has_faded"]:
            end = describer.find_overtaking_onset(trigger)
        elif transition == Transition.LASTED:
            end, event.is_lasting = int(trigger["last_index"]), True
        elif end is None or not trigger["has_faded"]:
            is_cut_short = transition == Transition.CUT_SHORT
            end = int(trigger["index" if is_cut_short else "last_index"])
            event.is_cut_short |= bool(is_cut_short)
        else:
            trigger["transition"] = Transition.ENDED  # it was over before the input was
        channel_event.end = max(end, channel_event.start + 1)
        # The end of a lasting event is only the time of its adoption, so the next may precede it.
        has_lasted = transition == Transition.LASTED
        self._previous_ends[channel] = channel_event.start + 1 if has_lasted else channel_event.end
        if not has_lasted:
            describer.complete_event(trigger, channel_event)
        elif test := describer.describe_lasting_change(
            trigger, channel_event
        ).create_recovery_test():
            self.recovery_tests.setdefault(event.id, []).append(test)
        event.finished.append(channel_event)
        event.open_count -= 1
        if event.open_count:
            return None
        del self._events[event.id]
        strongest = max(event.finished, key=lambda finished: finished.fields["score"])
        return Detection(
            id=event.id,
            start=min(finished.start for finished in event.finished) / self._rate,
            end=max(finished.end or 0 for finished in event.finished) / self._rate,
            channels=sorted(event.channels),
            cut_short=event.is_cut_short,
            lasting=event.is_lasting,
            stream=self._stream,
            **strongest.fields,
        )
