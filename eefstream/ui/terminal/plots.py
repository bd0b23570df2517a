"""The plots over time: model order, and score relative to the threshold."""

import math

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.formatting import TIME_TICK_STEPS, choose_tick_step, format_duration, format_offset
from eefstream.monitoring.plot_data import OrderData, TraceData
from eefstream.monitoring.traces import NO_FRAME
from eefstream.states import ChannelState
from eefstream.ui.terminal.canvas import Canvas
from eefstream.ui.terminal.layout import AXIS_WIDTH
from eefstream.ui.terminal.styles import Style

_UNTESTED_STATE_LABELS = {
    ChannelState.WARMING: ("learning", Style.DIM),
    ChannelState.FLAT: ("flat", Style.WARNING),
}


def draw_vertical_axis(area: Canvas, label_by_row: dict[int, str]) -> Canvas:
    """Draw an axis at the left of `area`, and return the plot area to its right."""
    area.fill_cells("│", Style.DIM, np.s_[:, AXIS_WIDTH - 1])
    for row, label in label_by_row.items():
        area.draw_text(row, 0, f"{label:>{AXIS_WIDTH - 2}} ┤", Style.DIM)
    return area[:, AXIS_WIDTH:]


def draw_order_plot(area: Canvas, traces: TraceData, data: OrderData) -> None:
    """Draw the stable order as a line, and the frame orders before the first one as dots."""
    has_order = traces.has_order
    orders = data.orders[has_order]
    low, high = (orders.min(), orders.max()) if len(orders) else (0, 0)
    unused_row_count = max(area.height - 1 - (high - low), 0)
    low = max(low - (unused_row_count + 1) // 2, 0)
    high = max(high, low + area.height - 1, low + 1)
    rows = np.round((high - data.orders) * (area.height - 1) / (high - low)).astype(int)

    labels = {row: str(high - row) for row in range(area.height)}
    if high - low >= area.height:
        labels = {0: str(high), area.height - 1: str(low)}
    labels |= dict(zip(rows[has_order].tolist(), map(str, orders.tolist()), strict=True))
    plot = draw_vertical_axis(area, labels)
    plot.fill_cells("╱", Style.WARNING, np.s_[:, traces.is_missing])
    plot.fill_cells("·", Style.DIM, (rows[has_order], np.flatnonzero(has_order)))
    _draw_step_line(plot, rows, has_order & data.is_stable)


def _draw_step_line(plot: Canvas, rows: Array, is_drawn: Array) -> None:
    style = Style.BOLD_ACCENT
    plot.fill_cells("━", style, (rows[is_drawn], np.flatnonzero(is_drawn)))
    for column in np.flatnonzero(is_drawn[1:] & is_drawn[:-1] & (rows[1:] != rows[:-1])) + 1:
        before, after = rows[column - 1 : column + 1]
        plot.fill_cells("┃", style, np.s_[min(before, after) : max(before, after), column])
        plot.fill_cells("┛" if after < before else "┓", style, (before, column))
        plot.fill_cells("┏" if after < before else "┗", style, (after, column))


def draw_score_plot(area: Canvas, traces: TraceData) -> None:
    """Draw the scores of `traces` on a fixed logarithmic scale, from 0.1 times the threshold."""
    rows_below = max(area.height // 3, 1)  # below the threshold
    rows_above = area.height - rows_below
    decades = 3 if rows_above > 3 and rows_above % 3 == 1 else 2 if rows_above > 2 else 1
    labels = {
        round((rows_above - 1) * (1 - k / decades)): f"×{10**k}" for k in range(decades, -1, -1)
    }
    plot = draw_vertical_axis(area, labels | {area.height - 1: "×0.1"})
    plot.fill_cells("┄", Style.DIM, rows_above - 1)
    plot.fill_cells("╱", Style.WARNING, np.s_[:, traces.is_missing])
    log_scores, is_tested = np.log10(np.maximum(traces.scores, 1e-9)), traces.is_tested
    heights = np.where(
        traces.scores >= 1,
        rows_below + 0.6 + log_scores * (rows_above - 0.6) / decades,
        rows_below * (1 + log_scores) * 0.9,
    )
    row_styles = np.repeat([[Style.ALARM], [Style.SECONDARY]], [rows_above, rows_below], 0)
    plot.draw_bars(np.where(is_tested, np.maximum(heights, 0.1), 0.0), row_styles)
    for state, (label, style) in _UNTESTED_STATE_LABELS.items():
        columns = np.flatnonzero((traces.state_codes == state.value) & ~is_tested)
        plot.fill_cells("·", style, (plot.height - 1, columns))
        width = len(label) + 1
        if len(columns) > width + 1 and columns[width] - columns[0] == width:
            plot.draw_text(plot.height - 1, columns[1], label, style)


def draw_time_axis(area: Canvas, edges: Floats, ends_now: bool) -> None:
    """Label the column `edges`: relative to the present if `ends_now`, else to the start."""
    axis, step = area[:, AXIS_WIDTH:], edges[1] - edges[0]
    tick_step = choose_tick_step(12 * step, TIME_TICK_STEPS)
    decimals = max(0, -math.floor(math.log10(tick_step)))
    end_column = axis.draw_text_right(0, "now", Style.ACCENT) if ends_now else axis.width + 1
    first = edges[-1] - tick_step * int((edges[-1] - edges[0]) / tick_step) if ends_now else 0.0
    first += tick_step * max(math.ceil((edges[0] - first) / tick_step), 0)
    for t in np.arange(first, edges[-1] - step, tick_step):
        label = f"-{format_duration(edges[-1] - t)}" if ends_now else format_offset(t, decimals)
        column = max(round((t - edges[0]) / step) - len(label) // 2, 0)
        if column + len(label) < end_column:
            axis.draw_text(0, column, label, Style.DIM)


def draw_sparklines(area: Canvas, traces_by_row: list[TraceData | None]) -> None:
    """Draw the scores of one channel in each row. Half a row corresponds to the threshold."""
    scores = np.zeros(area.chars.shape)
    state_codes, is_missing = np.full(scores.shape, NO_FRAME), np.zeros(scores.shape, bool)
    for row, traces in enumerate(traces_by_row):
        if traces:
            scores[row], state_codes[row] = traces.scores, traces.state_codes
            is_missing[row] = traces.is_missing
    area.fill_cells("╱", Style.WARNING, is_missing)
    log_scores, is_alarm = np.log10(np.maximum(scores, 1e-9)), scores >= 1
    heights = np.where(is_alarm, 0.7 + 0.2 * log_scores, np.maximum(0.37 * (1 + log_scores), 0.1))
    heights[(state_codes == NO_FRAME) & (scores == 0)] = 0.0
    area.draw_blocks(heights, np.where(is_alarm, Style.ALARM, Style.SECONDARY))
