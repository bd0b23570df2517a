"""The operator's selection, zoom and scroll positions, and the keys that change them."""

import copy
from collections.abc import Callable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from eefstream.monitoring.spectra import Spectra
from eefstream.monitoring.stream import MonitoredStream
from eefstream.monitoring.stream_registry import StreamRegistry
from eefstream.states import ConnectionState
from eefstream.ui.terminal.badges import StatusBadge, get_status_badge

_MAX_CHANNELS_WITHOUT_LIST = 4
_ROW_STEP_BY_KEY = {
    "up": -1,
    "k": -1,
    "down": 1,
    "j": 1,
    "page up": -20,
    "page down": 20,
    "home": -(10**9),
    "end": 10**9,
}


class ListRow(NamedTuple):
    """One channel in the channel list."""

    badge: StatusBadge
    stream: MonitoredStream
    channel: int
    current_time: float


class _FrozenStream(NamedTuple):
    original: MonitoredStream
    copy: MonitoredStream
    end_time: float


class View:
    """Freezing stops the plots but not the status line, so that no alarm is hidden.

    `accept_alarms` is called with the name of a stream whose alarms the operator accepts.
    """

    def __init__(
        self, registry: StreamRegistry, accept_alarms: Callable[[str], None] = lambda _: None
    ) -> None:
        self.registry, self._accept_alarms = registry, accept_alarms
        self.is_help_open = False
        self.selection: tuple[str, int] | None = None
        """A stream name and a source channel number."""
        self.zoom_offset = 0
        """Zoom levels above the one that fits the stream and the screen."""
        self.time_scroll = 0
        """In quarters of the plot width, towards the past."""
        self.event_scroll = 0
        self.color_ranges: WeakKeyDictionary[Spectra, tuple[int, int]] = WeakKeyDictionary()
        self._frozen_rows: list[ListRow] | None = None
        self._frozen_stream: _FrozenStream | None = None
        self._is_list_requested: bool | None = None

    @property
    def is_frozen(self) -> bool:
        """Whether the plots are stopped."""
        return self._frozen_rows is not None

    @property
    def is_list_open(self) -> bool:
        """Whether the channel list is shown instead of one channel."""
        if self._is_list_requested is not None:
            return self._is_list_requested
        streams = self.registry.streams.values()
        counts = [len(s.status.channels) for s in streams if s.status.has_content]
        return len(counts) > 1 or 0 in counts or sum(counts) > _MAX_CHANNELS_WITHOUT_LIST

    def get_rows(self, clock: float) -> list[ListRow]:
        """Return a row for every channel at monotonic time `clock`, sorted by badge priority."""
        if self._frozen_rows is not None:
            return self._frozen_rows
        rows = []
        for stream in self.registry.streams.values():
            channels = stream.status.channels.numbers
            is_filter = stream.status.connection_state is ConnectionState.CONNECTED
            if not channels and (stream.status.open_alarms or not is_filter):
                channels = (0,)  # a stream that fails before its first sample must be listed
            current_time = stream.get_current_time(clock)
            for channel in channels:
                badge = get_status_badge(stream, channel)
                rows.append(ListRow(badge, stream, channel, current_time))
        return sorted(rows, key=lambda row: (row.badge.priority, row.stream.sort_key))

    def find_selected_index(self, rows: list[ListRow]) -> int:
        """Return the index in `rows` of the selected channel, or 0."""
        keys = [(row.stream.name, row.channel) for row in rows] if self.selection else []
        return keys.index(self.selection) if self.selection in keys else 0

    def get_open_channel(self) -> tuple[MonitoredStream, int] | None:
        """Return the selected stream and channel, or else the first; None before any samples."""
        streams = self.registry.streams
        name, channel = self.selection or ("", -1)
        stream = streams.get(name) or next((s for s in streams.values() if s.status.channels), None)
        if stream is None or not (channels := stream.status.channels):
            return None
        return stream, channel if channel in channels else channels.numbers[0]

    def get_plotted_stream(
        self, stream: MonitoredStream, clock: float
    ) -> tuple[MonitoredStream, float]:
        """Return `stream`, or its copy while frozen, and the time at which its plots end."""
        if not self.is_frozen:
            return stream, stream.get_current_time(clock)
        if self._frozen_stream is None or self._frozen_stream.original is not stream:
            end_time = stream.get_current_time(clock)
            self._frozen_stream = _FrozenStream(stream, copy.deepcopy(stream), end_time)
        return self._frozen_stream.copy, self._frozen_stream.end_time

    def handle_key(self, key: str, clock: float) -> None:
        """Apply `key`, a character or a name from `Terminal.read_keys`, at time `clock`."""
        was_help_open = self.is_help_open
        self.is_help_open = key in ("?", "h") and not was_help_open
        rows = self.get_rows(clock)
        if was_help_open or not rows:
            return
        if key == " ":
            self._frozen_rows, self._frozen_stream = None if self.is_frozen else rows, None
            self.time_scroll = self.event_scroll = 0
        elif key in ("+", "=", "-", "_"):
            step = 1 if key in ("-", "_") else -1
            self.zoom_offset += step
            self.time_scroll = int(self.time_scroll * 2.0**-step)
        elif key in ("left", "right"):
            self._frozen_rows = rows
            self.time_scroll = max(self.time_scroll + (1 if key == "left" else -1), 0)
        elif key in _ROW_STEP_BY_KEY and not self.is_list_open:
            self.event_scroll = max(self.event_scroll + _ROW_STEP_BY_KEY[key], 0)
        elif key in _ROW_STEP_BY_KEY:
            index = self.find_selected_index(rows) + _ROW_STEP_BY_KEY[key]
            self._select_row(rows[min(max(index, 0), len(rows) - 1)])
        elif key in ("tab", "back tab"):
            self._switch_channel(rows, 1 if key == "tab" else -1)
        elif key in ("enter", "escape", "l"):
            if self.is_list_open:
                self._select_row(rows[self.find_selected_index(rows)])
            self._is_list_requested = key == "escape" or (key == "l" and not self.is_list_open)
        else:
            self._handle_stream_key(key, rows)

    def _handle_stream_key(self, key: str, rows: list[ListRow]) -> None:
        open_channel = None if self.is_list_open else self.get_open_channel()
        stream = open_channel[0] if open_channel else rows[self.find_selected_index(rows)].stream
        if key == "s":
            for spectra in stream.history.spectra.values():
                self.color_ranges.pop(spectra, None)
        elif key == "a":
            stream.acknowledgements.acknowledge_alarms()
        elif key == "c":
            # The list is reordered now, so a repeated key must not reach the next stream.
            self.selection = self.selection or (stream.name, rows[0].channel)
            stream.acknowledgements.acknowledge_alarms()
            self._accept_alarms(stream.name)
        elif key == "A":
            for stream in self.registry.streams.values():
                stream.acknowledgements.acknowledge_alarms()

    def _switch_channel(self, rows: list[ListRow], step: int) -> None:
        if not self.is_list_open:
            rows = sorted(rows, key=lambda row: (row.stream.sort_key, row.channel))
            open_channel, self._is_list_requested = self.get_open_channel(), False
            self.selection = open_channel and (open_channel[0].name, open_channel[1])
        self._select_row(rows[(self.find_selected_index(rows) + step) % len(rows)])

    def _select_row(self, row: ListRow) -> None:
        self.selection, self.event_scroll = (row.stream.name, row.channel), 0
