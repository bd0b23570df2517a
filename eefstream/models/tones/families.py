"""Follows the harmonic families of each channel's lines from frame to frame."""

import math
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel, register_helper
from eefstream.models.base import Model
from eefstream.models.sinusoids import SinusoidFrames
from eefstream.models.tones.combs import (
    MAX_DRIFT,
    MAX_FAMILIES,
    MAX_HARMONIC,
    Grouping,
    allocate_grouping,
    group_lines,
)
from eefstream.records import Family, TimedEvent
from eefstream.states import ChannelState

_TRACK = np.dtype(
    [
        ("hz", "f8"),
        ("credit", "i8"),  # frames with the family minus frames without; 0 in an unused track
        ("id", "i8"),  # 0 while tentative
        ("first_frame", "i8"),
        ("last_frame", "i8"),
        ("has_event", "?"),  # it has just appeared, or been lost if `credit` is 0
    ],
    align=True,
)

_CONFIRMATION_WINDOWS, _MAX_CREDIT_WINDOWS = 2, 6
# Between searches for new families, or a window if longer. A search costs about ten refits.
_SEARCH_INTERVAL_SECONDS = 1.0


class FamilyFrames(SinusoidFrames):
    """Frames that list lines and their families."""

    columns = (*SinusoidFrames.columns, "fundamentals_hz")

    def __init__(self, frame_count: int, channel_count: int, max_order: int) -> None:
        super().__init__(frame_count, channel_count, max_order)
        self.fundamentals_hz = np.empty((frame_count, channel_count, MAX_FAMILIES))
        """The fundamental of each family, ascending and padded with NaN."""


class _Channel(NamedTuple):
    """The state of one channel."""

    tracks: Array  # (MAX_FAMILIES,) of _TRACK
    harmonics: Array  # (MAX_FAMILIES, MAX_HARMONIC + 1): those present in each track's last frame
    last_id: Array  # (1,)
    frames_per_window: int
    frames_per_search: int


class _Frames(NamedTuple):
    """Consecutive frames of all channels."""

    first_number: int  # in the stream
    scalars: Array
    peaks_hz: Floats
    fundamentals_hz: Floats


@register_helper
def _associate_family(tracks: Array, hz: float, frame_number: int) -> int:
    """Return the index of the nearest track that `hz` continues, or of an unused one, or -1."""
    index, min_distance = -1, MAX_DRIFT * hz
    for j in range(MAX_FAMILIES):
        track = tracks[j]
        distance = abs(track["hz"] - hz)
        if track["credit"] and track["last_frame"] < frame_number and distance < min_distance:
            index, min_distance = j, distance
    for j in range(MAX_FAMILIES):
        if index < 0 and not tracks[j]["credit"]:
            index, tracks[j]["id"], tracks[j]["first_frame"] = j, 0, frame_number
    return index


@register_helper
def _update_tracks(channel: _Channel, grouping: Grouping, lines: Floats, frame_number: int) -> bool:
    """Update the tracks of `channel` with one frame's `lines`. Return whether any has an event."""
    tracks, has_event = channel.tracks, False
    confirmation_credit = _CONFIRMATION_WINDOWS * channel.frames_per_window
    for j in range(MAX_FAMILIES):
        grouping.followed_hz[j] = tracks[j]["hz"] if tracks[j]["credit"] else math.nan
        grouping.bonuses[j] = tracks[j]["id"] > 0
    is_search = frame_number % channel.frames_per_search == 0
    for family in range(group_lines(lines, grouping, is_search)):
        j = _associate_family(tracks, grouping.fundamentals_hz[family], frame_number)
        if j >= 0:
            track, max_credit = tracks[j], _MAX_CREDIT_WINDOWS * channel.frames_per_window
            track["hz"], track["last_frame"] = grouping.fundamentals_hz[family], frame_number
            track["credit"] = min(track["credit"] + 1, max_credit)
            for harmonic in range(MAX_HARMONIC + 1):
                channel.harmonics[j, harmonic] = grouping.harmonics[family, harmonic]
    for j in range(MAX_FAMILIES):
        track = tracks[j]
        track["has_event"] = False
        if track["credit"] and track["last_frame"] < frame_number:
            track["credit"] -= 1
            track["has_event"] = track["id"] > 0 and track["credit"] == 0
        elif not track["id"] and track["credit"] >= confirmation_credit:
            channel.last_id[0] += 1
            track["id"], track["has_event"] = channel.last_id[0], True
        has_event |= track["has_event"]
    return has_event


@register_helper
def _write_fundamentals(tracks: Array, fundamentals_hz: Floats) -> None:
    """Write the confirmed `tracks` to `fundamentals_hz` in ascending order."""
    count = 0
    for j in range(MAX_FAMILIES):
        if tracks[j]["id"] and tracks[j]["credit"]:
            index = count
            while index and tracks[j]["hz"] < fundamentals_hz[index - 1]:
                fundamentals_hz[index] = fundamentals_hz[index - 1]
                index -= 1
            fundamentals_hz[index], count = tracks[j]["hz"], count + 1


@compile_kernel
def _track_until_event(
    channel: _Channel, grouping: Grouping, frames: _Frames, column: int, start_row: int
) -> int:
    """Follow `column` from `start_row`. Return the first row with an event, or the row count."""
    for row in range(start_row, len(frames.scalars)):
        result = frames.scalars[row, column]
        if result["state"] == ChannelState.GAP.value:
            continue
        lines = frames.peaks_hz[row, column][: result["order"]]
        has_event = _update_tracks(channel, grouping, lines, frames.first_number + row)
        _write_fundamentals(channel.tracks, frames.fundamentals_hz[row, column])
        if has_event:
            return row
    return len(frames.scalars)


class FamilyTracker:
    """Raises a `Family` when one appears or is lost among the lines of `model`."""

    state_names = ("_tracks", "_harmonics", "_last_ids")

    def __init__(self, model: Model, channel_count: int) -> None:
        self._config, self._window, self._hop = model.config, model.window, model.hop
        min_hz = model.config.band[0] if model.config.band else 0.0
        self._grouping = allocate_grouping(model.max_order, min_hz)
        self._tracks = np.zeros((channel_count, MAX_FAMILIES), _TRACK)
        self._harmonics = np.zeros((channel_count, MAX_FAMILIES, MAX_HARMONIC + 1), np.uint8)
        self._last_ids = np.zeros((channel_count, 1), np.int64)

    def track_families(self, results: FamilyFrames, first_number: int) -> list[TimedEvent]:
        """Group the lines of `results`, which start at frame `first_number`. Return the events."""
        results.fundamentals_hz[:] = np.nan
        frames = _Frames(first_number, results.scalars, results.peaks_hz, results.fundamentals_hz)
        frames_per_window, events = max(round(self._window / self._hop), 1), []
        interval = round(_SEARCH_INTERVAL_SECONDS * self._config.rate / self._hop)
        frames_per_search = max(interval, frames_per_window)
        for column, tracks in enumerate(self._tracks):
            harmonics, last_id = self._harmonics[column], self._last_ids[column]
            channel = _Channel(tracks, harmonics, last_id, frames_per_window, frames_per_search)
            row = _track_until_event(channel, self._grouping, frames, column, 0)
            while row < len(results):
                known_index = (first_number + row) * self._hop + self._window
                for index in np.flatnonzero(tracks["has_event"]).tolist():
                    events.append(self._build_event(column, index, known_index))
                row = _track_until_event(channel, self._grouping, frames, column, row + 1)
        return events

    def close_families(self, known_index: int) -> list[TimedEvent]:
        """Return a last record for each family that is open at the sample `known_index`."""
        is_open = (self._tracks["id"] > 0) & (self._tracks["credit"] > 0)
        return [
            self._build_event(column, index, known_index, is_cut_short=True)
            for column, index in np.argwhere(is_open).tolist()
        ]

    def _build_event(
        self, column: int, index: int, known_index: int, is_cut_short: bool = False
    ) -> TimedEvent:
        """Return the record of track `index` of `column`. Its times are those of window centres."""
        track, rate = self._tracks[column, index], self._config.rate
        start, end = (
            (int(track[name]) * self._hop + self._window / 2) / rate
            for name in ("first_frame", "last_frame")
        )
        is_lost = is_cut_short or not track["credit"]
        family = Family(
            id=int(track["id"]),
            t=known_index / rate,
            state="lost" if is_lost else "appeared",
            start=start,
            hz=float(track["hz"]),
            harmonic_numbers=np.flatnonzero(self._harmonics[column, index]).tolist(),
            end=end if is_lost else None,
            cut_short=is_cut_short,
            stream=self._config.stream,
            channel=column,
        )
        return TimedEvent(known_index, family)
