"""The HTML page of the report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from eefstream import __version__
from eefstream.formatting import append_level_unit, format_count
from eefstream.monitoring.history import RetentionConfig
from eefstream.monitoring.stream import MonitoredStream
from eefstream.records import Detection
from eefstream.streams import format_iso_time
from eefstream.ui.report.channel_chart import render_channel_chart
from eefstream.ui.report.document import escape_text, render_head, render_table
from eefstream.ui.report.order_chart import render_order_chart
from eefstream.ui.summary import (
    NUMBER_COLUMNS,
    build_detection_table,
    format_open_alarms,
    format_stream_summary,
    sort_alarms_first,
)

MAX_CHARTS, MAX_DETECTIONS, MAX_STREAMS = 8, 1000, 2000

_CHART_RETENTION = RetentionConfig(
    column_count=1024, level_count=20, event_count=5000, line_bin_count=256
)
_SUMMARY_RETENTION = RetentionConfig(column_count=1, level_count=1, event_count=16)


def create_report_history(name: str, chart_count: int) -> MonitoredStream:
    """Return an empty stream called `name`, whose first `chart_count` channels are charted."""
    retention = _CHART_RETENTION if chart_count else _SUMMARY_RETENTION
    return MonitoredStream(name, replace(retention, spectrum_channel_count=chart_count))


def render_report(
    streams: Sequence[MonitoredStream],
    detections: Sequence[tuple[Detection, MonitoredStream]],
    *,
    stream_count: int,
    detection_count: int,
    is_running: bool,
) -> str:
    """Return the page for `streams`, with a table of `detections`, each paired with its stream.

    `stream_count` and `detection_count` include those that were omitted. `is_running` adds a
    note that the run has not ended.
    """
    is_single = stream_count == 1
    title = streams[0].name if is_single else format_count(stream_count, "stream")
    lines = [render_head(title)]
    for stream in sort_alarms_first(streams):
        heading = "" if is_single else f"<h2>{escape_text(stream.name)}</h2>"
        summary = format_stream_summary(stream)
        if start_time := format_iso_time(stream.status.epoch, 0.0):
            summary += f", from {start_time[:19]} UTC"
        lines.append(f"{heading}<p>{summary}</p>")
        lines += _render_open_alarms(stream)
        lines += _render_charts(stream, [event for event, owner in detections if owner is stream])
    lines += _render_table([event for event, _ in detections], detection_count, streams)
    note = " The run was not over when this was written." if is_running else ""
    lines.append(
        f"<br><p>Made by eefstream {__version__}. Shaded times are detections, and blank \n"
        f"ones have no signal. Up to {MAX_CHARTS} channels are charted.{note}</p></html>"
    )
    return "\n".join(lines)


def _render_open_alarms(stream: MonitoredStream) -> Iterator[str]:
    for heading, description in format_open_alarms(stream):
        yield f'<p class="active"><b>{heading}</b> {escape_text(description)}</p>'


def _render_charts(stream: MonitoredStream, detections: list[Detection]) -> Iterator[str]:
    for channel in stream.history.spectra:
        label = stream.status.channels.get_label(channel)
        if unit := stream.status.channels.get_unit(channel):
            label = append_level_unit(label or "Levels", unit)
        yield f"<h3>{escape_text(label)}</h3>" if label else ""
        yield render_channel_chart(stream, channel, detections)
        if order_map := stream.history.order_maps.get(channel):
            yield render_order_chart(order_map)


def _render_table(
    detections: list[Detection], total_count: int, streams: Sequence[MonitoredStream]
) -> Iterator[str]:
    yield f"<h2>{format_count(total_count, 'detection')}</h2>"
    if total_count > len(detections):
        yield f"<p>These are the strongest {len(detections):,}.</p>"
    yield from render_table(build_detection_table(detections, streams), NUMBER_COLUMNS)
