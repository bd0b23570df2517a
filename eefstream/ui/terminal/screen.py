"""Draws a whole screen: the header and the footer, around the body of the current page."""

from eefstream.formatting import format_count, format_offset
from eefstream.monitoring.snapshots import StreamSnapshot
from eefstream.ui.terminal import channel_list, status_lines
from eefstream.ui.terminal.canvas import Canvas, Span, get_text_width
from eefstream.ui.terminal.channel import draw_channel_plots
from eefstream.ui.terminal.event_log import format_stream_time
from eefstream.ui.terminal.help import draw_help_page
from eefstream.ui.terminal.layout import (
    FOOTER_HEIGHT,
    HEADER_HEIGHT,
    MIN_HEIGHT,
    MIN_WIDTH,
    get_body_top,
)
from eefstream.ui.terminal.snapshot import ChannelPage, CompactPage, ListPage, ScreenSnapshot
from eefstream.ui.terminal.styles import Style

_LIST_HINTS = "enter open", "↑ ↓ choose", "a acknowledge", "c accept", "space freeze", "+ - zoom"


def draw_screen(snapshot: ScreenSnapshot) -> Canvas:
    """Return the screen for `snapshot`. This function has no other input and no side effect."""
    context, page = snapshot.context, snapshot.page
    canvas = Canvas.create_blank(context.width, context.height)
    content = canvas[:, 1:-1]
    if snapshot.is_help_open:
        draw_help_page(content[:-1])
        content.draw_text(context.height - 1, 0, "any key goes back", Style.DIM)
    elif page is None:
        middle_row = context.height // 2
        content.draw_text(0, 0, "eefstream", Style.BOLD)
        content.draw_text(middle_row - 1, 0, f"Waiting for samples from {context.source_names}")
        content.draw_text(middle_row, 0, context.log_message, Style.WARNING)
        _draw_key_hints(content[-1:])
    elif isinstance(page, CompactPage):
        channel_list.draw_badge_counts(content[:1], page.badge_counts)
        status_lines.draw_status_line(content[1:2], page.channel, page.badge)
        content.draw_text(2, 0, f"Plots need {MIN_WIDTH}×{MIN_HEIGHT}", Style.DIM)
    else:
        body_top = get_body_top(context.height, bool(context.message))
        body = canvas[body_top:-FOOTER_HEIGHT]
        if isinstance(page, ListPage):
            _draw_list_page(content, body, page, snapshot)
        else:
            _draw_channel_page(content, body, page, snapshot)
        if context.message:
            line = content[HEADER_HEIGHT:body_top] if body_top > HEADER_HEIGHT else content[-2:-1]
            style = Style.WARNING if context.log_message else Style.ACCENT
            line.fill_cells(" ", Style.PLAIN)
            line.draw_text(0, 0, context.message, style)
    return canvas


def _draw_list_page(
    content: Canvas, body: Canvas, page: ListPage, snapshot: ScreenSnapshot
) -> None:
    spans = [
        (format_count(page.stream_count, "stream"), Style.BOLD),
        (format_count(sum(page.badge_counts.values()), "channel"), Style.DIM),
    ]
    _draw_clock(content[:1], page.clock_stream, snapshot).draw_spans(0, 0, spans)
    channel_list.draw_badge_counts(content[1:2], page.badge_counts)
    channel_list.draw_list_rows(body, page)
    channel_list.draw_list_footer(content[-2:-1], page)
    _draw_key_hints(content[-1:], *_LIST_HINTS)


def _draw_channel_page(
    content: Canvas, body: Canvas, page: ChannelPage, snapshot: ScreenSnapshot
) -> None:
    status_lines.draw_title(_draw_clock(content[:1], page.channel.stream, snapshot), page.channel)
    status_lines.draw_status_line(content[1:2], page.channel, page.badge)
    if page.plots:
        draw_channel_plots(body, page.plots, snapshot.context.capabilities)
    footer = content[-2:-1]
    if page.other_alarmed_count:
        text = f"▲ {format_count(page.other_alarmed_count, 'other stream')}"
        footer = footer[:, : footer.draw_text_right(0, text, Style.ALARM) - 1]
    status_lines.draw_signal_quality(footer, page.channel, snapshot.context.is_paced)
    navigation = ("l list", "tab next") if page.has_other_channels else ()
    hints = "space freeze", "a acknowledge", "c accept", *navigation, "+ - zoom", "← → scroll"
    _draw_key_hints(content[-1:], *hints)


def _draw_clock(line: Canvas, stream: StreamSnapshot, snapshot: ScreenSnapshot) -> Canvas:
    """Draw the time or the progress of `stream` right-aligned, and return the rest of `line`."""
    return line[:, : line.draw_text_right(0, *_format_clock(stream, snapshot)) - 2]


def _format_clock(stream: StreamSnapshot, snapshot: ScreenSnapshot) -> Span:
    if snapshot.is_frozen:
        return " FROZEN ", Style.INFO_BADGE
    duration = stream.expected_duration
    if stream.is_live or not duration:
        text = format_stream_time(stream, stream.current_time)
        return f"LIVE {text}" if stream.is_live else text, Style.BOLD
    if snapshot.context.is_paced:
        return f"{format_offset(stream.current_time)} of {format_offset(duration)}", Style.BOLD
    progress = min(stream.t / duration, 1.0)
    return f"{'█' * round(10 * progress):░<10} {progress:4.0%}", Style.ACCENT


def _draw_key_hints(area: Canvas, *hints: str) -> None:
    column = 0
    for hint in ("q quit", "? help", *hints):
        key, _, action = hint.rpartition(" ")
        if column + get_text_width(hint) <= area.width:
            column = area.draw_text(0, column, key, Style.BOLD) + 1
            column = area.draw_text(0, column, action, Style.DIM) + 2
