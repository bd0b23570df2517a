"""The HTML page of stored trends and events."""

import math
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from eefstream import __version__
from eefstream.formatting import format_change, format_channels, format_count
from eefstream.records import Detection, Trend
from eefstream.state.episodes import Episode
from eefstream.state.queries import StateReader, StoredStream
from eefstream.ui.episode_table import NUMBER_COLUMNS, build_episode_table, format_utc
from eefstream.ui.report.document import escape_text, render_head, render_table
from eefstream.ui.report.trend_chart import Period, TrendSeries, render_trend_chart

MAX_CHARTS, MAX_EVENTS = 100, 1000


def render_history_report(
    reader: StateReader, streams: Sequence[StoredStream], episodes: list[Episode], period: Period
) -> str:
    """Return the page of `streams` in `reader`, with their `episodes` during `period`.

    An infinite end is now if `period` has a start. Otherwise an infinite bound is that of the data.
    """
    is_single = len(streams) == 1
    lines = [render_head(streams[0].name if is_single else format_count(len(streams), "stream"))]
    by_stream: dict[int, list[Episode]] = defaultdict(list)
    for episode in episodes:
        by_stream[episode.stream_id].append(episode)
    chart_count = 0
    for stream in sorted(streams, key=lambda stream: _rank_episodes(by_stream[stream.id])):
        own = by_stream[stream.id]
        lines.append("" if is_single else f"<h2>{escape_text(stream.name)}</h2>")
        lines += (_render_active_alarm(episode) for episode in own if episode.is_active)
        if chart_count < MAX_CHARTS:
            series = _read_series(reader, stream, period)
            charts = list(_render_charts(series, own, period, MAX_CHARTS - chart_count))
            lines += charts or ["<p>No trends in this period.</p>"]
            chart_count += len(charts)
    lines.append(f"<h2>{format_count(len(episodes), 'event')}</h2>")
    if len(episodes) > MAX_EVENTS:
        lines.append(f"<p>These are the active and the latest, {MAX_EVENTS:,} in all.</p>")
    listed = sorted(episodes, key=lambda episode: episode.is_active)[-MAX_EVENTS:]
    lines += render_table(build_episode_table(listed, time.time()), NUMBER_COLUMNS)
    lines.append(
        f"<br><p>Made by eefstream {__version__}. Times are in UTC. Shaded times are alarms, and "
        f"blank ones have no samples. Up to {MAX_CHARTS} channels are charted.</p></html>"
    )
    return "\n".join(lines)


def _rank_episodes(episodes: list[Episode]) -> tuple[bool, bool]:
    return not any(episode.is_active for episode in episodes), not episodes


def _render_active_alarm(episode: Episode) -> str:
    text = " ".join([format_channels(episode.event, False), *format_change(episode.event)])
    heading = f"Alarm since {format_utc(episode.start)} UTC:"
    return f'<p class="active"><b>{heading}</b> {escape_text(text.lstrip())}</p>'


def _read_series(
    reader: StateReader, stream: StoredStream, period: Period
) -> dict[int, TrendSeries]:
    series: dict[int, TrendSeries] = defaultdict(TrendSeries)
    for _, unix_time, trend in reader.read_trends([stream.id], *period):
        assert isinstance(trend, Trend)
        series[trend.channel or 0].append_trend(unix_time, trend)
    return series


def _is_in_channel(episode: Episode, channel: int) -> bool:
    event = episode.event
    if isinstance(event, Detection):
        return channel in event.channels
    return event.channel in (None, channel)


def _fit_period(period: Period, series: dict[int, TrendSeries], episodes: list[Episode]) -> Period:
    times = [bound for one in series.values() for bound in one.period]
    times += [episode.start for episode in episodes]
    is_absent = any(episode.is_active and episode.event.kind == "absent" for episode in episodes)
    if is_absent or math.isfinite(period.start):
        times.append(time.time())
    start = period.start if math.isfinite(period.start) else min(times)
    end = period.end if math.isfinite(period.end) else max(times)
    return Period(start, max(end, start + 1e-3))


def _render_charts(
    series: dict[int, TrendSeries], episodes: list[Episode], period: Period, max_count: int
) -> Iterator[str]:
    alarms = {
        channel: [Period(e.start, e.end) for e in episodes if _is_in_channel(e, channel)]
        for channel in series
    }
    for channel in sorted(series, key=lambda channel: (not alarms[channel], channel))[:max_count]:
        one, axis = series[channel], _fit_period(period, series, episodes)
        label = one.name or (f"channel {channel}" if channel or len(series) > 1 else "")
        label = ", ".join(filter(None, [label, one.unit and f"in {one.unit}"]))
        yield (
            f"<h3>{escape_text(label)}</h3>"
            f"<p>{format_utc(axis.start)} to {format_utc(axis.end)} UTC</p>"
            f"{render_trend_chart(one, axis, alarms[channel][-MAX_EVENTS:])}"
        )
