"""Builds the snapshot of one refresh.

This is the only step of a refresh with side effects: it clamps the view's zoom and scroll
positions to the data, enables the open channel's spectra, and stores their color range.
"""

import math
from collections import Counter

from eefstream.formatting import get_start_time
from eefstream.monitoring.plot_data import select_orders, select_traces
from eefstream.monitoring.snapshots import (
    ChannelSnapshot,
    capture_channel,
    capture_stream,
    get_recent_score,
)
from eefstream.monitoring.spectra import Spectra
from eefstream.monitoring.stream import MonitoredStream
from eefstream.monitoring.stream_status import UNKNOWN_ALARM_ID
from eefstream.monitoring.traces import Traces
from eefstream.records import Alarm, AnyRecord, Detection
from eefstream.states import ChannelState
from eefstream.ui.terminal.badges import get_status_badge
from eefstream.ui.terminal.layout import (
    FOOTER_HEIGHT,
    MIN_HEIGHT,
    MIN_WIDTH,
    compute_channel_layout,
    compute_list_layout,
    get_body_top,
)
from eefstream.ui.terminal.snapshot import (
    ChannelPage,
    ChannelPlots,
    CompactPage,
    ListPage,
    OrderMapData,
    RowSnapshot,
    ScreenContext,
    ScreenSnapshot,
    SpectrumData,
)
from eefstream.ui.terminal.view import ListRow, View

_MIN_LIVE_SPAN_SECONDS = 40.0
_COLOR_HEADROOM_DB = 10  # for events louder than the spectra that set the range
_COLOR_FIT_ROW_COUNT = 32
_AVERAGED_ROW_COUNT = 6  # level-0 spectra in the spectrum plot
_MIN_SPARKLINE_WIDTH = 4


def capture_screen(view: View, context: ScreenContext) -> ScreenSnapshot:
    """Return a snapshot of what `view` shows on the screen that `context` describes."""
    page = None if view.is_help_open else _ScreenCapture(view, context).capture_page()
    return ScreenSnapshot(context, view.is_help_open, view.is_frozen, page)


def _is_in_channel(event: AnyRecord, channel: int) -> bool:
    if isinstance(event, Detection):
        return channel in event.channels
    return event.channel in (None, channel)


def _get_sort_time(event: AnyRecord) -> float:
    """Sort a detection by its end, because its start can be hours before newer events."""
    return event.end if isinstance(event, Detection) else get_start_time(event)


class _ScreenCapture:
    def __init__(self, view: View, context: ScreenContext) -> None:
        self._view, self._context, self._clock = view, context, context.clock
        body_top = get_body_top(context.height, bool(context.message))
        self._body_height = context.height - body_top - FOOTER_HEIGHT

    def capture_page(self) -> ChannelPage | ListPage | CompactPage | None:
        open_channel = self._view.get_open_channel()
        if open_channel is None:
            has_rows = any(s.status.has_content for s in self._view.registry.streams.values())
            is_large = self._context.width >= MIN_WIDTH and self._context.height >= MIN_HEIGHT
            return self._capture_list_page() if has_rows and is_large else None
        stream, channel = open_channel
        if self._context.width < MIN_WIDTH or self._context.height < MIN_HEIGHT:
            counts = Counter(row.badge for row in self._view.get_rows(self._clock))
            current = capture_channel(stream, channel, self._clock)
            return CompactPage(current, get_status_badge(stream), counts)
        if self._view.is_list_open:
            return self._capture_list_page()
        return self._capture_channel_page(stream, channel)

    def _choose_zoom_level(self, stream: MonitoredStream, traces: Traces, width: int) -> int:
        duration = None if self._context.is_paced else stream.status.expected_duration
        default_level = traces.find_level(duration or _MIN_LIVE_SPAN_SECONDS, width)
        level = min(max(default_level + self._view.zoom_offset, 0), traces.level_count - 1)
        self._view.zoom_offset = level - default_level
        return level

    def _capture_list_page(self) -> ListPage:
        rows, streams = self._view.get_rows(self._clock), list(self._view.registry.streams.values())
        selected_index, page_size = self._view.find_selected_index(rows), self._body_height - 1
        first_index = selected_index // page_size * page_size
        visible_rows = rows[first_index : first_index + page_size]
        badge_counts = Counter(row.badge for row in rows)
        layout = compute_list_layout(
            self._context.width,
            max(len(badge.text) for badge in badge_counts),
            [(r.stream.name, r.stream.status.channels.get_label(r.channel)) for r in visible_rows],
        )
        clock_stream = next((stream for stream in streams if not stream.has_ended), streams[-1])
        live_streams = (s for s in streams if s.status.is_live and not s.status.connection_state)
        return ListPage(
            layout=layout,
            rows=[
                self._capture_row(row, index == selected_index, layout.sparkline_width)
                for index, row in enumerate(visible_rows, first_index)
            ],
            first_index=first_index,
            badge_counts=badge_counts,
            clock_stream=capture_stream(clock_stream, self._clock),
            stream_count=sum(stream.status.has_content for stream in streams),
            lossy_stream_count=sum(stream.history.gap_count > 0 for stream in streams),
            max_lag_seconds=max((stream.lag.lag_seconds for stream in live_streams), default=None),
        )

    def _capture_row(self, row: ListRow, is_selected: bool, width: int) -> RowSnapshot:
        stream, channel, history = row.stream, row.channel, row.stream.history
        traces, score = None, 0.0
        if channel in stream.status.channels:  # a frozen row can outlast its channel
            if not stream.status.connection_state:
                score = get_recent_score(stream, channel)
            if history.traces and width >= _MIN_SPARKLINE_WIDTH:
                level = self._choose_zoom_level(stream, history.traces, width)
                traces = select_traces(stream, channel, level, row.current_time, width)
        events = (event for event in reversed(history.events) if _is_in_channel(event, channel))
        alarms = [a for a in stream.status.get_open_alarms(channel) if a.id != UNKNOWN_ALARM_ID]
        return RowSnapshot(
            stream=capture_stream(stream, self._clock),
            badge=row.badge,
            is_selected=is_selected,
            order=stream.status.orders.get(channel),
            score=score,
            traces=traces,
            latest_event=alarms[-1] if alarms else next(events, None),
        )

    def _capture_channel_page(self, stream: MonitoredStream, channel: int) -> ChannelPage:
        registry = self._view.registry
        registry.enable_spectra(stream, channel)
        current = capture_channel(stream, channel, self._clock)
        others = [other for other in registry.streams.values() if other is not stream]
        return ChannelPage(
            channel=current,
            badge=get_status_badge(stream),
            plots=self._capture_plots(stream, current),
            other_alarmed_count=sum(
                bool(s.acknowledgements.pending_channels or s.status.open_alarms) for s in others
            ),
            has_other_channels=bool(others) or len(stream.status.channels) > 1,
        )

    def _capture_plots(
        self, live_stream: MonitoredStream, current: ChannelSnapshot
    ) -> ChannelPlots | None:
        view, channel = self._view, current.channel
        stream, end = view.get_plotted_stream(live_stream, self._clock)
        status, history = stream.status, stream.history
        if history.traces is None or channel not in status.channels:
            return None
        if stream is not live_stream:
            current = capture_channel(stream, channel, self._clock)
        spectra = history.spectra.get(channel)
        layout = compute_channel_layout(self._context.width, self._body_height, bool(spectra))
        width = layout.plot_width
        level = self._choose_zoom_level(stream, history.traces, width)
        step = history.traces.get_column_seconds(level)
        hidden_count = min(end / step, history.traces.capacity) - width
        view.time_scroll = min(view.time_scroll, max(math.ceil(4 * hidden_count / width), 0))
        end -= view.time_scroll * (width // 4) * step
        is_real_time = status.is_live or self._context.is_paced or not status.expected_duration
        ends_now = is_real_time and not view.is_frozen
        # The plot of a file starts at the left edge, and fills to the right.
        plot_end = end if ends_now else max(end, (width - 0.5) * step)
        traces = select_traces(stream, channel, level, plot_end, width)
        traces = traces._replace(is_missing=traces.is_missing & (traces.edges[:-1] <= end))

        spectrum: SpectrumData | OrderMapData | None = None
        pixels_per_row = self._context.capabilities.pixels_per_row
        if layout.spectrum_height and (order_map := history.order_maps.get(channel)):
            speeds, levels = order_map.compute_levels(pixels_per_row * (layout.spectrum_height - 2))
            spectrum = OrderMapData(speeds, levels, order_map.order_step)
        elif layout.spectrum_height and spectra:
            key = live_stream.history.spectra.get(channel, spectra)  # shared with a frozen copy
            is_warming = status.channel_states.get(channel) is ChannelState.WARMING
            if is_warming or key not in view.color_ranges:
                self._fit_color_range(key, spectra, end, width * step)
            row_count = pixels_per_row * layout.waterfall_height
            waterfall_level = spectra.find_level(0.5 * width * step, row_count)
            spectrum = SpectrumData(
                rate=spectra.rate,
                zero_db=spectra.zero_db,
                color_range=view.color_ranges.get(key),
                latest_rows=spectra.read_rows_before(0, end, _AVERAGED_ROW_COUNT),
                waterfall_rows=spectra.read_rows_before(waterfall_level, end, row_count),
                row_seconds=spectra.get_column_seconds(waterfall_level),
                elapsed_seconds=end - spectra.start_time,
                peaks_hz=[] if view.time_scroll else current.peaks_hz,
            )
        return ChannelPlots(
            layout=layout,
            stream=current.stream,
            traces=traces,
            orders=select_orders(history, channel, traces),
            span_seconds=width * step,
            ends_now=ends_now,
            spectrum=spectrum,
            frame=current.frame,
            events=self._select_events(stream, channel),
            unit=stream.status.channels.get_unit(channel),
        )

    def _fit_color_range(self, key: Spectra, spectra: Spectra, end: float, span: float) -> None:
        level = spectra.find_level(min(span, end), _COLOR_FIT_ROW_COUNT)
        rows = spectra.read_rows_before(level, end, _COLOR_FIT_ROW_COUNT)
        if rows.any():
            self._view.color_ranges[key] = spectra.fit_color_range(rows, _COLOR_HEADROOM_DB)

    def _select_events(self, stream: MonitoredStream, channel: int) -> list[AnyRecord]:
        """Return the open alarms of `stream`, then the other events of `channel`, newest first."""
        logged_events = [
            event
            for event in stream.history.events
            if event.channel in (None, channel) and not isinstance(event, Alarm)
        ]
        # The status retains an open alarm after the bounded log has evicted it.
        alarms = [a for a in stream.status.open_alarms.values() if a.id != UNKNOWN_ALARM_ID]
        events = [*sorted(logged_events, key=_get_sort_time), *alarms][::-1]
        self._view.event_scroll = min(self._view.event_scroll, max(len(events) - 1, 0))
        return events[self._view.event_scroll :]
