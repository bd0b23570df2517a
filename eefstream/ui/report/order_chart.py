"""Level against shaft order and speed, as SVG."""

from collections.abc import Iterator

import numpy as np

from eefstream.arrays import Floats
from eefstream.formatting import choose_tick_step
from eefstream.monitoring.order_map import OrderMap, get_level_range
from eefstream.ui.report import svg
from eefstream.ui.report.svg import PLOT_LEFT, PLOT_WIDTH, Rectangle

_SPEED_COUNT = 128
_MAP_PANEL = Rectangle(top=24, height=192)
_CURVE_PANEL = Rectangle(top=252, height=180)
_CURVE_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")


def render_order_chart(order_map: OrderMap) -> str:
    """Return a heatmap of `order_map`, above the curves of its strongest shaft orders."""
    speeds, levels = order_map.compute_levels(_SPEED_COUNT)
    labels = [f"{order_map.order_step * (index + 1):g}×" for index in range(levels.shape[1])]
    parts = [
        *_render_heatmap(levels, labels),
        *_render_curves(levels, labels),
        *_render_speed_axis(speeds),
    ]
    return svg.render_figure(parts, _CURVE_PANEL)


def _render_heatmap(levels: Floats, labels: list[str]) -> Iterator[str]:
    (low, high), tick_step = get_level_range(levels), max(len(labels) // 8, 1)
    indexes = range(tick_step - 1, len(labels), tick_step)
    ticks = (((index + 0.5) / len(labels), labels[index]) for index in indexes)
    yield from svg.render_panel(_MAP_PANEL, "Shaft orders by speed", ticks)
    color_indexes = svg.compute_color_indexes(levels, low, high)
    # Repeated rows limit the browser's interpolation between orders.
    yield svg.render_image(color_indexes.T[::-1].repeat(6, 0), _MAP_PANEL)
    yield from svg.render_legend(low, high)


def _render_curves(levels: Floats, labels: list[str]) -> Iterator[str]:
    low, high = get_level_range(levels)
    ticks = ((k / 3, f"{low + 20 * k:.0f} dB") for k in range(4))
    yield from svg.render_panel(_CURVE_PANEL, "The strongest", ticks)
    strongest = np.argsort(-np.nan_to_num(10 ** (levels / 10)).sum(axis=0))[: len(_CURVE_COLORS)]
    edges = PLOT_LEFT + np.linspace(0, PLOT_WIDTH, _SPEED_COUNT + 1)
    for position, (index, color) in enumerate(zip(sorted(strongest), _CURVE_COLORS, strict=False)):
        fractions = (levels[:, index] - low) / (high - low)
        curve = svg.render_step_line(edges, fractions, _CURVE_PANEL, "curve")
        x = PLOT_LEFT + 130 + 50 * position
        label = svg.render_label(x, _CURVE_PANEL.top - 8, labels[index], "curve")
        yield f'<g color="{color}">{curve}{label}</g>'


def _render_speed_axis(speeds: Floats) -> Iterator[str]:
    span = (speeds[-1] - speeds[0]) * _SPEED_COUNT / (_SPEED_COUNT - 1)
    min_rpm, tick_step = speeds[0] - span / _SPEED_COUNT / 2, choose_tick_step(span / 8)
    for rpm in np.arange(np.ceil(min_rpm / tick_step) * tick_step, speeds[-1], tick_step):
        x = PLOT_LEFT + PLOT_WIDTH * (rpm - min_rpm) / span
        yield svg.render_label(x, _CURVE_PANEL.bottom + 18, f"{rpm:g} rpm", "middle")
