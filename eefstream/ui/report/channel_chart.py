"""A channel's spectrogram, model order and score over one time axis, as SVG."""

from collections.abc import Iterator, Sequence

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.formatting import (
    TIME_TICK_STEPS,
    choose_tick_step,
    format_duration,
    format_frequency,
    format_offset,
)
from eefstream.monitoring.plot_data import select_orders, select_traces
from eefstream.monitoring.spectra import Spectra
from eefstream.monitoring.stream import MonitoredStream
from eefstream.monitoring.timeline import Timeline
from eefstream.records import Detection
from eefstream.ui.report import svg
from eefstream.ui.report.svg import PLOT_LEFT, PLOT_WIDTH, Rectangle

_SPECTROGRAM_PANEL = Rectangle(top=24, height=256)
_ORDER_PANEL = Rectangle(top=312, height=90)
_SCORE_PANEL = Rectangle(top=434, height=130)
_LINE_PALETTE = np.array([[255, 96, 64]], np.uint8)
_COLOR_HEADROOM_DB = 5


def render_channel_chart(
    stream: MonitoredStream, channel: int, detections: Sequence[Detection]
) -> str:
    """Return the chart of `channel`, a source number that has spectra, with its events shaded.

    The events are those of `detections` in `channel`, and the open alarms of `stream` in it.
    """
    history, duration = stream.history, stream.status.t
    assert history.traces is not None
    level, column_count = history.traces.find_overview_columns(duration)
    traces = select_traces(stream, channel, level, duration, column_count)
    orders = select_orders(history, channel, traces)
    edges = PLOT_LEFT + PLOT_WIDTH * np.minimum(traces.edges, duration) / duration
    has_signal = traces.has_order | traces.is_tested
    intervals = [(event.start, event.end) for event in detections if channel in event.channels]
    intervals += [(alarm.start, duration) for alarm in stream.status.get_open_alarms(channel)]
    parts = [
        *(_render_interval(start, end, duration) for start, end in intervals),
        *_render_spectrogram(history.spectra[channel], history.line_marks.get(channel), duration),
        *_render_orders(edges, np.where(has_signal, orders.orders, np.nan), orders.title),
        *svg.render_scores(edges, np.where(has_signal, traces.scores, np.nan), _SCORE_PANEL),
        *_render_time_axis(duration),
    ]
    return svg.render_figure(parts, _SCORE_PANEL)


def _render_interval(start: float, end: float, duration: float) -> str:
    area = _SCORE_PANEL._replace(
        left=PLOT_LEFT + PLOT_WIDTH * start / duration,
        width=max(PLOT_WIDTH * (end - start) / duration, 2),
    )
    return f'<rect class="event" {area.attributes}/>'


def _read_overview(timeline: Timeline, duration: float) -> tuple[Array, Rectangle]:
    """Return the columns that span `duration`, and their area within the spectrogram panel."""
    level, column_count = timeline.find_overview_columns(duration)
    width = PLOT_WIDTH * column_count * timeline.get_column_seconds(level) / duration
    area = _SPECTROGRAM_PANEL._replace(top=0, left=0, width=width)
    return timeline.read_columns(level, 0, column_count), area


def _render_spectrogram(
    spectra: Spectra, line_marks: Timeline | None, duration: float
) -> Iterator[str]:
    panel, max_hz = _SPECTROGRAM_PANEL, spectra.rate / 2
    title = "Spectrogram, with lines in red" if line_marks else "Spectrogram"
    ticks_hz = np.arange(0, max_hz * 1.001, choose_tick_step(max_hz / 6))
    yield from svg.render_panel(panel, title, ((f / max_hz, format_frequency(f)) for f in ticks_hz))
    rows, area = _read_overview(spectra, duration)
    if not rows.any():
        return
    low, high = spectra.fit_color_range(rows, _COLOR_HEADROOM_DB)
    rows = rows.reshape(len(rows), min(spectra.bin_count, panel.height), -1).max(axis=2)
    color_indexes = np.where(rows > 0, svg.compute_color_indexes(rows, low, high), 0)
    # The nested element clips the last column, which can extend past the end of the stream.
    yield f'<svg x="{panel.left}" y="{panel.top}" width="{panel.width}" height="{panel.height}">'
    yield svg.render_image(color_indexes.T[::-1], area)
    if line_marks:
        rows, area = _read_overview(line_marks, duration)
        yield svg.render_image(rows.T[::-1], area, _LINE_PALETTE)
    yield "</svg>"
    yield from svg.render_legend(low + spectra.zero_db, high + spectra.zero_db)


def _render_orders(edges: Floats, orders: Floats, title: str) -> Iterator[str]:
    axis_max = max(int(np.nanmax(np.append(orders, 0))) + 1, 4)
    tick_orders = range(0, axis_max + 1, int(choose_tick_step(axis_max / 4)))
    ticks = ((order / axis_max, str(order)) for order in tick_orders)
    yield from svg.render_panel(_ORDER_PANEL, title.capitalize(), ticks)
    yield svg.render_step_line(edges, orders / axis_max, _ORDER_PANEL, "order")


def _render_time_axis(duration: float) -> Iterator[str]:
    tick_step = choose_tick_step(duration / 10, TIME_TICK_STEPS)
    for t in np.arange(0, duration, tick_step):
        label = format_offset(t) if 1 <= tick_step < 86_400 else format_duration(t) if t else "0"
        x = PLOT_LEFT + PLOT_WIDTH * t / duration
        yield svg.render_label(x, _SCORE_PANEL.bottom + 18, label, "middle")
