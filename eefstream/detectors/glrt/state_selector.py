"""Decides which operating state a stream is in, and delays alarms while it may be changing."""

import math

import numpy as np
from msgspec.structs import replace

from eefstream.arrays import Floats
from eefstream.detectors.glrt.background import SavedProfile
from eefstream.records import Alarm, TimedEvent

_MATCH_LENGTH = 4  # segments whose mean is compared with the profiles
_TRANSITION_SECONDS, _MIN_TRANSITION_LENGTH = 5.0, 8  # the latter in segments


class StateSelector:
    """Follows a stream at `rate` Hz, in segments of `segment_length` samples, between states.

    The profiles only choose the state. Whether the samples fit it is left to the kernel's tests.
    """

    state_names = (
        "current",
        "open_ids",
        "is_alarm_on",
        "_delayed",
        "_recent",
        "_delay_count",
        "_settling_count",
        "_bypass_count",
    )

    def __init__(self, rate: float, segment_length: int) -> None:
        self._rate = rate
        length = math.ceil(_TRANSITION_SECONDS * rate / segment_length)
        self._transition_length = max(length, _MIN_TRANSITION_LENGTH)
        self._profiles: list[tuple[Floats, Floats] | None] = []
        self.current = 0
        """The index of the state that the kernel tests against."""
        self.open_ids: list[int] = []
        """Those of the alarms that were released, and have no detection yet."""
        self.is_alarm_on = False
        """Whether there was such an alarm at the end of the latest segment."""
        self._delayed: list[TimedEvent] = []
        self._recent: list[Floats] = []
        self._delay_count = 0  # segments since the first delayed alarm
        self._settling_count = 0  # segments until the current state's transient is over
        self._bypass_count = 0  # segments for which alarms are not delayed

    @property
    def is_settling(self) -> bool:
        """Whether the current state has only just begun."""
        return self._settling_count > 0

    def set_profiles(self, profiles: list[SavedProfile | None]) -> None:
        """Set each state's profile. A state without one is chosen when no other matches."""
        self._profiles = [
            (np.array(profile.means), np.array(profile.tolerances)) if profile else None
            for profile in profiles
        ]

    def filter_events(self, events: list[TimedEvent]) -> list[TimedEvent]:
        """Delay `events`, and return those that are the detections of released alarms."""
        released = []
        for event in events:
            if (event_id := _get_event_id(event)) in self.open_ids:
                self.open_ids.remove(event_id)
                released.append(event)
            else:
                self._delayed.append(event)
        return released

    def release_events(self, index: int) -> list[TimedEvent]:
        """Return the delayed events, as raised at sample `index`."""
        released = []
        for event in self._delayed:
            _, record = event
            if isinstance(record, Alarm):
                self.open_ids.append(record.id)
                record = replace(record, t=index / self._rate)
            else:
                self.open_ids.remove(_get_event_id(event))
            released.append(TimedEvent(index, record))
        self.discard_events()
        return released

    def discard_events(self) -> set[int]:
        """Drop the delayed events, which a transition has explained, and return their ids."""
        event_ids = set(map(_get_event_id, self._delayed))
        self._delayed, self._delay_count = [], 0
        return event_ids

    def restart_in_state(self, state: int) -> None:
        """Continue in `state`, without the segments before."""
        self.current, self.is_alarm_on, self._recent = state, False, []
        self._settling_count = self._bypass_count = 0

    def select_state(self, features: Floats) -> int | None:
        """Add a segment's `features`. Return the state to load anew, or None to go on."""
        self._recent = [*self._recent[1 - _MATCH_LENGTH :], features]
        self._delay_count += bool(self._delayed)
        self._bypass_count = max(self._bypass_count - 1, 0)
        has_settled = self._settling_count == 1
        self._settling_count = max(self._settling_count - 1, 0)
        nearest, matches = self._compare_profiles()
        if self.current not in matches and nearest in matches:
            self.current, self._bypass_count = nearest, 0
            self._settling_count = self._transition_length
        elif self._has_timed_out() and nearest != self.current:
            # A fault that is there from a start is measured against the state that it resembles.
            self.current, self._bypass_count = nearest, self._transition_length
        elif not (has_settled and self.current in matches and not self.open_ids):
            return None
        return self.current

    def release_due_events(self, index: int) -> list[TimedEvent]:
        """Return the events that no transition can explain any more, at a segment's end `index`."""
        is_due = self._bypass_count or self._has_timed_out()
        events = self.release_events(index) if is_due else []
        self.is_alarm_on = bool(self.open_ids)
        return events

    def _has_timed_out(self) -> bool:
        return self._delay_count > self._transition_length + _MATCH_LENGTH

    def _compare_profiles(self) -> tuple[int, list[int]]:
        """Return the state nearest to the recent segments, and the states that they match."""
        features, distances, matches = np.mean(self._recent, axis=0), {}, []
        for state, profile in enumerate(self._profiles):
            if profile:
                means, tolerances = profile
                deviations = np.nan_to_num(np.abs(features - means) / tolerances)
                distances[state] = float(np.log1p(deviations).sum())
                if deviations.max() <= 1:
                    matches.append(state)
        if not matches and None in self._profiles:
            return self._profiles.index(None), matches
        return min(matches or distances, key=distances.__getitem__), matches


def _get_event_id(event: TimedEvent) -> int:
    return int(getattr(event[1], "id"))  # noqa: B009 (an alarm or a detection)
