"""The summary that is printed after the dashboard closes."""

from collections.abc import Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from eefstream.formatting import format_count
from eefstream.monitoring.stream_registry import StreamRegistry
from eefstream.text import escape_control_characters
from eefstream.ui.summary import (
    NUMBER_COLUMNS,
    build_detection_table,
    format_open_alarms,
    format_stream_summary,
    sort_alarms_first,
)

_MAX_STREAM_LINES = 30


def _render_detections(registry: StreamRegistry) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    columns = build_detection_table(registry.recent_detections, list(registry.streams.values()))
    for name in columns:
        table.add_column(
            name, justify="right" if name in NUMBER_COLUMNS else "left", overflow="fold"
        )
    for cells in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, cells))
    return table


def render_exit_summary(registry: StreamRegistry) -> Iterator[RenderableType]:
    """Yield the table of recent detections in `registry`, and a line for each stream."""
    if registry.recent_detections:
        yield _render_detections(registry)
        if omitted_count := registry.detection_count - len(registry.recent_detections):
            yield Text(f"and {omitted_count:,} before these: --to FILE keeps them all", "dim")
        yield Text()
    streams = sort_alarms_first(s for s in registry.streams.values() if s.status.has_content)
    for stream in streams[:_MAX_STREAM_LINES]:
        name = escape_control_characters(stream.name)
        yield Text.assemble((name, "bold"), ": ", format_stream_summary(stream))
        for heading, description in format_open_alarms(stream):
            yield Text.assemble((f"  {heading} ", "bold red"), description)
    if len(streams) > _MAX_STREAM_LINES:
        yield Text(f"and {format_count(len(streams) - _MAX_STREAM_LINES, 'more stream')}", "dim")
