"""The list of all channels of all streams."""

from eefstream.formatting import format_duration, format_score
from eefstream.ui.terminal.badges import Priority, StatusBadge
from eefstream.ui.terminal.canvas import Canvas
from eefstream.ui.terminal.event_log import draw_event
from eefstream.ui.terminal.layout import NUMBER_WIDTH
from eefstream.ui.terminal.plots import draw_sparklines
from eefstream.ui.terminal.snapshot import BadgeCounts, ListPage
from eefstream.ui.terminal.status_lines import LAG_WARNING_SECONDS
from eefstream.ui.terminal.styles import Style


def draw_badge_counts(area: Canvas, counts: BadgeCounts) -> None:
    """Draw each badge in `counts` with its number of channels."""
    spans = [
        (f" {badge.text[0]} {count:,}{badge.text[1:]} ", badge.style)
        for badge, count in counts.items()
    ]
    area.draw_spans(0, 0, spans, spacing=1)


def draw_list_rows(area: Canvas, page: ListPage) -> None:
    """Draw the column headings and the rows of `page`."""
    layout = page.layout
    event_area = area[:, area.width - layout.event_width + 1 :]
    area.draw_text(0, layout.name_left, "stream", Style.DIM)
    area.draw_text(0, layout.order_left, "  order  score", Style.DIM)
    event_area.draw_text(0, 0, "latest event", Style.DIM)
    if (traces := page.rows[0].traces) and layout.sparkline_width > 11:
        span = format_duration(traces.edges[-1] - traces.edges[0])
        area.draw_text(0, layout.sparkline_left, f"last {span}", Style.DIM)
    for line, (row, name) in enumerate(zip(page.rows, layout.names, strict=True), 1):
        if row.is_selected:
            area.draw_text(line, 0, "►", Style.BOLD)
        area.draw_text(line, 1, f" {row.badge.text} ", _get_row_badge_style(row.badge))
        name_style = Style.SELECTED if row.is_selected else Style.PLAIN
        area.draw_text(line, layout.name_left, name, name_style)
        order = "-" if row.order is None else str(row.order)
        area.draw_text(line, layout.order_left, order.rjust(NUMBER_WIDTH), Style.BOLD_ACCENT)
        if row.score:
            score = format_score(row.score).rjust(NUMBER_WIDTH)
            score_style = Style.ALARM if row.score >= 1 else Style.DIM
            area.draw_text(line, layout.order_left + NUMBER_WIDTH, score, score_style)
        if layout.event_width and row.latest_event:
            draw_event(event_area[line : line + 1], row.stream, row.latest_event)
    sparklines = area[1:, layout.sparkline_left : layout.sparkline_left + layout.sparkline_width]
    draw_sparklines(sparklines, [row.traces for row in page.rows])


def _get_row_badge_style(badge: StatusBadge) -> Style:
    """Highlight only the badges that require the operator's attention."""
    if badge.priority < Priority.NORMAL:
        return badge.style
    return Style.PLAIN if badge.style is Style.OK_BADGE else Style.DIM


def draw_list_footer(area: Canvas, page: ListPage) -> None:
    """Draw the range of visible rows, and the loss and lag of all streams."""
    last_number, row_count = page.first_index + len(page.rows), sum(page.badge_counts.values())
    spans = [(f"{page.first_index + 1}-{last_number} of {row_count:,}", Style.DIM)]
    if page.lossy_stream_count:
        spans.append((f"{page.lossy_stream_count:,} with gaps", Style.WARNING))
    else:
        spans.append(("no loss", Style.DIM))
    if (lag := page.max_lag_seconds) is not None:
        style = Style.WARNING if lag > LAG_WARNING_SECONDS else Style.DIM
        spans.append((f"worst lag {format_duration(round(lag, 3))}", style))
    area.draw_spans(0, 0, spans)
