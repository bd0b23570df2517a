"""A channel's stored trends over one time axis, as SVG."""

import math
from array import array
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Floats
from eefstream.formatting import TIME_TICK_STEPS, choose_tick_step
from eefstream.records import Trend
from eefstream.ui.episode_table import format_utc
from eefstream.ui.report import svg
from eefstream.ui.report.svg import PLOT_LEFT, PLOT_WIDTH, Rectangle

_COLUMN_COUNT = 512
_MAX_PAUSE_RATIO = 1.5
_EDGES = PLOT_LEFT + np.linspace(0, PLOT_WIDTH, _COLUMN_COUNT + 1)
_FIELDS = ("mean", "minimum", "maximum", "rms", "kurtosis", "order", "score")
_VALUE_PANEL = Rectangle(top=24, height=130)
_RMS_PANEL = Rectangle(top=186, height=80)
_KURTOSIS_PANEL = Rectangle(top=298, height=60)
_ORDER_PANEL = Rectangle(top=390, height=60)
_SCORE_PANEL = Rectangle(top=482, height=100)


class Period(NamedTuple):
    """From `start` to `end`, in Unix time."""

    start: float
    end: float

    def compute_fractions(self, times: Floats) -> Floats:
        """Return the position of each of `times` in the period, clipped to 0 to 1."""
        return np.clip((times - self.start) / (self.end - self.start), 0, 1)


class TrendSeries:
    """The trends of one channel, at 72 bytes each."""

    def __init__(self) -> None:
        self._values = array("d")
        self.name = self.unit = ""

    def append_trend(self, unix_time: float, trend: Trend) -> None:
        """Append `trend`, which ends at `unix_time`."""
        values = (getattr(trend, name) for name in _FIELDS)
        self._values.extend((unix_time - (trend.t - trend.start), unix_time))
        self._values.extend(math.nan if value is None else value for value in values)
        self.name, self.unit = trend.channel_name or "", trend.unit or ""

    @property
    def period(self) -> Period:
        """From the start of the first trend to the end of the last."""
        return Period(self._values[0], self._values[-len(_FIELDS) - 1])

    def compute_columns(self, period: Period) -> dict[str, Floats]:
        """Return each field by chart column of `period`; NaN where there is no trend.

        A column has the extreme of its trends, so that a short fault survives, but their mean.
        """
        rows = np.array(self._values).reshape(-1, 2 + len(_FIELDS))
        if len(rows) > 2:  # hold each trend over a usual pause, or bursts would be single dots
            intervals = np.diff(rows[:, 0])
            is_usual = intervals <= _MAX_PAUSE_RATIO * np.median(intervals)
            rows[:-1, 1] = np.where(is_usual, rows[1:, 0], rows[:-1, 1])
        start, end = (_COLUMN_COUNT * period.compute_fractions(rows[:, :2])).T
        first = np.minimum(start.astype(int), _COLUMN_COUNT - 1)
        counts = np.maximum(end.astype(int) - first, 1)
        indices = np.arange(counts.sum()) + np.repeat(first - (counts.cumsum() - counts), counts)
        fields = dict(zip(_FIELDS, rows[:, 2:].repeat(counts, axis=0).T, strict=True))
        columns = {name: np.full(_COLUMN_COUNT, np.nan) for name in _FIELDS}
        sums = np.bincount(indices, fields.pop("mean"), _COLUMN_COUNT)
        totals = np.bincount(indices, minlength=_COLUMN_COUNT)
        np.divide(sums, totals, out=columns["mean"], where=totals > 0)
        for name, values in fields.items():
            (np.fmin if name == "minimum" else np.fmax).at(columns[name], indices, values)
        return columns


def render_trend_chart(series: TrendSeries, period: Period, alarms: Sequence[Period]) -> str:
    """Return the chart of `series` over `period`, with the times of `alarms` shaded."""
    columns = series.compute_columns(period)
    values = [("range", columns["minimum"]), ("range", columns["maximum"])]
    values.append(("order", columns["mean"]))
    parts = [
        *(part for alarm in alarms for part in _render_alarm(alarm, period)),
        *_render_curves(_VALUE_PANEL, "Mean, minimum and maximum", values),
        *_render_curves(_RMS_PANEL, "RMS about the mean", [("score", columns["rms"])], 0),
        *_render_curves(_KURTOSIS_PANEL, "Kurtosis", [("score", columns["kurtosis"])], 0, 4),
        *_render_curves(_ORDER_PANEL, "Model order", [("order", columns["order"])], 0, 4),
        *svg.render_scores(_EDGES, columns["score"], _SCORE_PANEL),
        *_render_time_axis(period),
    ]
    return svg.render_figure(parts, _SCORE_PANEL)


def _render_alarm(alarm: Period, period: Period) -> Iterator[str]:
    left, right = PLOT_WIDTH * period.compute_fractions(np.array(alarm))
    for panel in (_VALUE_PANEL, _RMS_PANEL, _KURTOSIS_PANEL, _ORDER_PANEL, _SCORE_PANEL):
        area = panel._replace(left=PLOT_LEFT + left, width=max(right - left, 2))
        yield f'<rect class="event" {area.attributes}/>'


def _render_curves(
    panel: Rectangle, title: str, curves: list[tuple[str, Floats]], *axis_values: float
) -> Iterator[str]:
    """Yield `curves`, each with its CSS class, on an axis that also includes `axis_values`."""
    values = np.concatenate([*(curve for _, curve in curves), axis_values])
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    step = choose_tick_step(
        max((high - low) / 3, 1e-12 * abs(high)) if high > low else abs(high) or 1
    )
    first, last = math.floor(low / step), math.floor(high / step) + 1
    digits = len(str(max(abs(first), abs(last)))) + 1
    ticks = (
        (
            (index - first) / (last - first),
            f"{float(f'{index * step:.{digits}g}'):.{max(digits, 6)}g}",
        )
        for index in range(first, last + 1)
    )
    yield from svg.render_panel(panel, title, ticks)
    for css_class, curve in curves:
        fractions = (curve / step - first) / (last - first)
        yield svg.render_step_line(_EDGES, fractions, panel, css_class)


def _render_time_axis(period: Period) -> Iterator[str]:
    duration = period.end - period.start
    step = choose_tick_step(max(duration / 8, 1), TIME_TICK_STEPS)
    fields = slice(11, 19) if step < 60 else slice(5, 16) if step < 86_400 else slice(10)
    for unix_time in np.arange(math.ceil(period.start / step) * step, period.end, step).tolist():
        x = PLOT_LEFT + PLOT_WIDTH * (unix_time - period.start) / duration
        yield svg.render_label(x, _SCORE_PANEL.bottom + 18, format_utc(unix_time)[fields], "middle")
