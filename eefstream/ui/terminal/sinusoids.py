"""The panels for models that estimate the amplitudes of sinusoids."""

import math

import numpy as np

from eefstream.formatting import format_frequency
from eefstream.monitoring.order_map import convert_to_decibels, get_level_range
from eefstream.monitoring.snapshots import FrameSnapshot
from eefstream.ui.terminal.canvas import Canvas
from eefstream.ui.terminal.layout import AXIS_WIDTH
from eefstream.ui.terminal.plots import draw_vertical_axis
from eefstream.ui.terminal.snapshot import OrderMapData
from eefstream.ui.terminal.styles import Style, TerminalCapabilities
from eefstream.ui.terminal.waterfall import draw_heatmap, draw_legend


def draw_level_bars(area: Canvas, frame: FrameSnapshot) -> None:
    """Draw the level of each line or shaft order of `frame`. Those above its order are dim."""
    assert frame.amplitudes is not None
    assert frame.frequencies_hz is not None
    levels = convert_to_decibels(frame.amplitudes)
    if frame.shaft_orders is None:
        indexes = frame.find_strongest_lines(area.height)
        labels = [format_frequency(hz) for hz in frame.frequencies_hz[indexes]]
    else:
        indexes = np.flatnonzero(np.isfinite(levels))[: area.height].tolist()
        labels = [f"{order:g}×" for order in frame.shaft_orders[indexes]]
    if not indexes:
        area.draw_text(0, 0, "none", Style.DIM)
        return
    bar_left, (low, high) = max(map(len, labels)) + 1, get_level_range(levels)
    for row, (index, label) in enumerate(zip(indexes, labels, strict=True)):
        is_selected, level = index < frame.order, levels[index]
        label_style = Style.PLAIN if is_selected else Style.DIM
        area.draw_text(row, bar_left - 1 - len(label), label, label_style)
        length = max(round((area.width - bar_left - 8) * (level - low) / (high - low)), 1)
        char, style = ("━", Style.ACCENT) if is_selected else ("┄", Style.SECONDARY)
        area.fill_cells(char, style, np.s_[row, bar_left : bar_left + length])
        area.draw_text_right(row, f"{level:.0f} dB" if level > -299 else "faded", Style.DIM)


def draw_order_map(area: Canvas, data: OrderMapData, capabilities: TerminalCapabilities) -> None:
    """Draw level against shaft order and speed, with the legend in row 0 of `area`."""
    speeds, levels = data.speeds_rpm[:: -capabilities.pixels_per_row], data.levels_db[::-1]
    labels = {row: f"{speeds[row]:.0f}"[:5] for row in range(len(speeds) - 1, -1, -2)}
    plot, range_db = draw_vertical_axis(area[1:-1], labels), get_level_range(levels)
    order_count = min(levels.shape[1], plot.width)
    order_width = plot.width // order_count
    values = np.nan_to_num(levels[:, :order_count], nan=-999).repeat(order_width, 1)
    draw_heatmap(plot[:, : order_count * order_width], values, range_db, capabilities)
    draw_legend(area[:1], range_db, capabilities)
    area.draw_text(area.height - 1, 2, "rpm", Style.DIM)
    label_step = max(math.ceil(4 / order_width), round(1 / data.order_step))
    for index in range(label_step - 1, order_count, label_step):
        label = f"{(index + 1) * data.order_step:g}×"
        column = AXIS_WIDTH + index * order_width + (order_width - len(label) + 1) // 2
        if column + len(label) <= area.width:
            area.draw_text(area.height - 1, column, label, Style.DIM)
