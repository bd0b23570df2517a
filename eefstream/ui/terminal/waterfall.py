"""The spectrum with its peaks, and the waterfall below it."""

import numpy as np

from eefstream.arrays import Array
from eefstream.formatting import choose_tick_step, format_duration, format_frequency, format_number
from eefstream.ui.terminal.canvas import Canvas
from eefstream.ui.terminal.layout import AXIS_WIDTH
from eefstream.ui.terminal.plots import draw_vertical_axis
from eefstream.ui.terminal.snapshot import SpectrumData
from eefstream.ui.terminal.styles import (
    HEATMAP_LEVEL_COUNT,
    Style,
    TerminalCapabilities,
    get_heatmap_styles,
)

ColorRange = tuple[float, float]  # the values of the first and the last color

_SHADES = np.array([ord(char) for char in " ░▒▓█"], np.uint32)
_SI_PREFIXES = (1e9, "G"), (1e6, "M"), (1e3, "k")


def draw_spectrum_panel(
    area: Canvas, data: SpectrumData, plot_height: int, capabilities: TerminalCapabilities
) -> None:
    """Draw the legend in row 0, `plot_height` rows of spectrum, the axis and the waterfall."""
    axis_row = plot_height + 1
    _draw_frequency_axis(area[axis_row : axis_row + 1], data.rate / 2)
    if data.color_range:
        low, high = data.color_range
        draw_legend(area[:1], (low + data.zero_db, high + data.zero_db), capabilities)
        _draw_spectrum(area[1:axis_row], data, data.color_range)
        _draw_waterfall(area[axis_row + 1 :], data, data.color_range, capabilities)


def draw_heatmap(
    area: Canvas, values: Array, color_range: ColorRange, capabilities: TerminalCapabilities
) -> None:
    """Fill `area` with `values`, which has `capabilities.pixels_per_row` rows for each cell row."""
    fractions = _scale_values(values, color_range)
    if capabilities.has_heatmap_colors:
        levels = (fractions * HEATMAP_LEVEL_COUNT).astype(int)
        area.chars[:], area.styles[:] = ord("▀"), get_heatmap_styles(levels[::2], levels[1::2])
    else:
        area.chars[:], area.styles[:] = (
            _SHADES[(fractions * len(_SHADES)).astype(int)],
            Style.ACCENT,
        )


def draw_legend(area: Canvas, range_db: ColorRange, capabilities: TerminalCapabilities) -> None:
    """Draw the color scale for `range_db`, right-aligned in the one row of `area`."""
    low, high = range_db
    end = area.draw_text_right(0, f" {high:.0f} dB ─", Style.DIM)
    width = 10 if capabilities.has_heatmap_colors else len(_SHADES)
    values = np.tile(np.linspace(low, high, width), (capabilities.pixels_per_row, 1))
    draw_heatmap(area[:, end - width : end], values, range_db, capabilities)
    area[:, : end - width].draw_text_right(0, f" {low:.0f} ", Style.DIM)


def _resample_bins(rows: Array, width: int) -> Array:
    """Return `width` cells, each the maximum of its bins, so that a narrow line stays visible."""
    return np.maximum.reduceat(rows, np.arange(width) * rows.shape[-1] // width, axis=-1)


def _scale_values(values: Array, color_range: ColorRange) -> Array:
    low, high = color_range
    return np.clip((values.astype(float) - low) / (high - low), 0.0, 0.999)


def _draw_spectrum(area: Canvas, data: SpectrumData, color_range: ColorRange) -> None:
    low_db, high_db = (value + data.zero_db for value in color_range)
    plot = draw_vertical_axis(area, {area.height - 1: f"{low_db:.0f}", 0: f"{high_db:.0f}"})
    rows = data.latest_rows[data.latest_rows[:, 0] > 0]
    if not len(rows):
        return
    spectrum = _resample_bins(rows.mean(axis=0), plot.width)
    heights = plot.height * _scale_values(spectrum, color_range)
    plot.draw_bars(np.maximum(heights, 0.1), Style.ACCENT)
    has_labels, first_free_column = plot.height > 3, 0
    for peak_hz in data.peaks_hz:
        column = min(int(plot.width * peak_hz / (data.rate / 2)), plot.width - 1)
        label = f"▼{_format_with_prefix(peak_hz)}" if has_labels else "▼"
        if first_free_column <= column <= plot.width - len(label):
            row = plot.height - 1 - int(np.ceil(heights[column : column + len(label)].max()))
            row = max(row, 0) if has_labels else row
            first_free_column = plot.draw_text(row, column, label, Style.BOLD) + 1


def _draw_waterfall(
    area: Canvas, data: SpectrumData, color_range: ColorRange, capabilities: TerminalCapabilities
) -> None:
    rows, pixels_per_row = data.waterfall_rows, capabilities.pixels_per_row
    labels = {0: "0s"}
    for row in range(area.height - 1, 1, -max(3, area.height // 4)):
        age = format_duration(row * pixels_per_row * data.row_seconds)
        labels[row] = "-" + age.replace(" ", "")[:4]
    plot = draw_vertical_axis(area, labels)
    draw_heatmap(plot, _resample_bins(rows, plot.width), color_range, capabilities)
    is_empty = rows[:, 0] == 0
    is_gap = is_empty & (data.row_seconds * np.arange(2, len(rows) + 2) < data.elapsed_seconds)
    plot.fill_cells(" ", Style.DIM, is_empty.reshape(-1, pixels_per_row).all(axis=1))
    plot.fill_cells("╱", Style.WARNING, is_gap.reshape(-1, pixels_per_row).any(axis=1))


def _format_with_prefix(hz: float) -> str:
    factor, prefix = next((entry for entry in _SI_PREFIXES if hz >= entry[0]), (1.0, ""))
    return format_number(hz / factor) + prefix


def _draw_frequency_axis(area: Canvas, max_hz: float) -> None:
    axis = area[:, AXIS_WIDTH:]
    end_column = axis.draw_text_right(0, format_frequency(max_hz), Style.DIM) - 1
    for hz in np.arange(0, max_hz, choose_tick_step(9 * max_hz / axis.width)):
        label = _format_with_prefix(hz)
        column = max(int(axis.width * hz / max_hz) - len(label) // 2, 0)
        if column + len(label) < end_column:
            axis.draw_text(0, column, label, Style.DIM)
