"""The table of stored events that the terminal and the history report share."""

from collections.abc import Sequence

from eefstream.formatting import format_change, format_channels, format_duration, format_score
from eefstream.state.episodes import Episode
from eefstream.streams import format_iso_time
from eefstream.text import escape_control_characters

NUMBER_COLUMNS = ("id", "length", "score")


def format_utc(unix_time: float) -> str:
    """Format `unix_time` as a date and a time in UTC, to the second."""
    return (format_iso_time(unix_time, 0.0) or "")[:19].replace("T", " ")


def build_episode_table(episodes: Sequence[Episode], now: float) -> dict[str, list[str]]:
    """Return the cells of `episodes` by heading, active ones first. `now` is a Unix time."""
    episodes = sorted(episodes, key=lambda episode: not episode.is_active)
    events = [episode.event for episode in episodes]
    has_numbers = any(any(getattr(event, "channels", [event.channel])) for event in events)
    columns = {
        "start (UTC)": [format_utc(episode.start) for episode in episodes],
        "status": [e.outcome.upper() if e.is_active else e.outcome for e in episodes],
        "length": [format_duration((now if e.is_active else e.end) - e.start) for e in episodes],
        "stream": [escape_control_characters(event.stream) for event in events],
        "id": [str(event.id) for event in events],
        "channels": [format_channels(event, has_numbers) for event in events],
        "score": ["" if e.kind in ("limit", "absent") else format_score(e.score) for e in events],
        "change": [" ".join(format_change(event)) for event in events],
    }
    return {heading: cells for heading, cells in columns.items() if any(cells)}
