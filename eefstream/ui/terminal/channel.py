"""The body of the channel page: the plots and the sidebar."""

import math

import numpy as np

from eefstream.arrays import Floats
from eefstream.formatting import append_level_unit, format_duration
from eefstream.ui.terminal import plots, waterfall
from eefstream.ui.terminal.canvas import Canvas
from eefstream.ui.terminal.event_log import draw_event_log
from eefstream.ui.terminal.sinusoids import draw_level_bars, draw_order_map
from eefstream.ui.terminal.snapshot import ChannelPlots, OrderMapData
from eefstream.ui.terminal.styles import Style, TerminalCapabilities


def draw_channel_plots(
    area: Canvas, data: ChannelPlots, capabilities: TerminalCapabilities
) -> None:
    """Draw every panel of `data` in `area`, which has the size that `data.layout` is for."""
    layout = data.layout
    main, axis_row = area[:, : layout.main_width], layout.spectrum_top - 1
    order_area = _draw_heading(main[: layout.score_top], data.orders.title)
    plots.draw_order_plot(order_area, data.traces, data.orders)
    score_area = _draw_heading(main[layout.score_top : axis_row], "score ÷ threshold")
    plots.draw_score_plot(score_area, data.traces)
    plots.draw_time_axis(main[axis_row : axis_row + 1], data.traces.edges, data.ends_now)
    main.draw_text_right(0, f" {format_duration(data.span_seconds)} ─", Style.DIM)

    panel = main[layout.spectrum_top : layout.spectrum_top + layout.spectrum_height]
    if isinstance(data.spectrum, OrderMapData):
        title = "shaft orders by speed" if main.width > 60 else "by speed"
        _draw_heading(panel, append_level_unit(title, data.unit))
        draw_order_map(panel, data.spectrum, capabilities)
    elif data.spectrum:
        title = "spectrum and waterfall" if main.width > 60 else "spectrum"
        _draw_heading(panel, append_level_unit(title, data.unit))
        waterfall.draw_spectrum_panel(
            panel, data.spectrum, layout.spectrum_plot_height, capabilities
        )
    if layout.sidebar_width:
        _draw_sidebar(area[:, layout.main_width :], data)
    else:
        draw_event_log(area[-1:, 1:], data.stream, data.events)


def _draw_heading(area: Canvas, title: str) -> Canvas:
    """Draw a horizontal rule with `title`, and return the area below it."""
    area.fill_cells("─", Style.DIM, 0)
    area.draw_text(0, 1, f" {title} ", Style.BOLD)
    return area[1:]


def _draw_sidebar(area: Canvas, data: ChannelPlots) -> None:
    layout, frame = data.layout, data.frame
    area.fill_cells("│", Style.DIM, np.s_[:, 0])
    events_top = layout.spectrum_top if layout.spectrum_height else layout.spectrum_top // 2
    if frame and events_top > 3:
        panel = area[:events_top, 1:]
        if frame.amplitudes is None:
            _draw_eef_bars(_draw_heading(panel, "EEF, below the best")[:, 1:-1], frame.eef_scores)
        else:
            title = "strongest lines" if frame.shaft_orders is None else "shaft orders"
            if data.unit:  # the full title leaves no room for it
                title = append_level_unit(title.split()[-1], data.unit)
            draw_level_bars(_draw_heading(panel, title)[:, 1:-1], frame)
        area.fill_cells("├", Style.DIM, (events_top, 0))
    else:
        events_top = 0
    draw_event_log(_draw_heading(area[events_top:, 1:], "events")[:, 1:], data.stream, data.events)

    area.fill_cells("┬", Style.DIM, (0, 0))
    for row in (layout.score_top, layout.spectrum_top):
        if row < area.height:
            area.fill_cells("┼" if row == events_top else "┤", Style.DIM, (row, 0))


def _draw_eef_bars(area: Canvas, scores: Floats) -> None:
    """Draw each order's deficit from the best score, because the scores themselves are similar."""
    best_order, deficits = int(scores.argmax()), scores.max() - scores
    first_order = min(max(best_order - area.height // 2, 0), max(len(scores) - area.height, 0))
    max_length = area.width - 13
    for row, order in enumerate(range(first_order, min(first_order + area.height, len(scores)))):
        deficit = min(max(float(deficits[order]), 0.1), 1e9)
        length = max(round(max_length * (1 - math.log10(0.9 + deficit) / 3.5)), 1)
        bar = np.s_[row, 5 : 5 + length]
        if order == best_order:
            area.draw_text(row, 0, f"►{order:>3}", Style.BOLD_ACCENT)
            area.fill_cells("█", Style.BOLD_ACCENT, bar)
            area.draw_text_right(row, "best", Style.BOLD_ACCENT)
        else:
            number_format = ".1f" if deficit < 10 else ".0f" if deficit < 1e6 else ".0e"
            area.draw_text(row, 0, f"{order:>4}", Style.DIM)
            area.fill_cells("━", Style.SECONDARY, bar)
            area.draw_text_right(row, f"-{deficit:{number_format}}", Style.DIM)
