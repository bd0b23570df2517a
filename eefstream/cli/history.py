"""`eefstream history`: the stored events as a table or JSON lines, or a report of a period."""

import argparse
import logging
import math
import sys
import time
from pathlib import Path

import msgspec
from rich.cells import cell_len

from eefstream.cli.stored_streams import open_state, select_streams
from eefstream.errors import InputError, check_input
from eefstream.formats.timestamps import parse_timestamp
from eefstream.formatting import format_count
from eefstream.output_files import open_output_file
from eefstream.quantities import parse_duration
from eefstream.records import Alarm
from eefstream.settings import Settings
from eefstream.state.database import list_database_paths
from eefstream.state.episodes import Episode, read_episodes
from eefstream.state.queries import StateReader
from eefstream.ui.episode_table import NUMBER_COLUMNS, build_episode_table
from eefstream.ui.report.history_page import render_history_report
from eefstream.ui.report.trend_chart import Period

log = logging.getLogger(__name__)


def _parse_time(text: str, flag: str, now: float) -> float:
    """Return `text`, a duration before `now` or an absolute time, as a Unix time."""
    unix_time = parse_timestamp(text.removesuffix("UTC").strip())
    try:
        return now - parse_duration(text, flag) if unix_time is None else unix_time
    except InputError:
        raise InputError(
            f"{flag} must be a duration such as 12h or 7d, or an ISO 8601 time such as "
            f"2026-03-01T06:00, got {text!r}"
        ) from None


def _parse_period(since: str | None, until: str | None, now: float) -> Period:
    start = -math.inf if since is None else _parse_time(since, "--since", now)
    end = math.inf if until is None else _parse_time(until, "--until", now)
    check_input(start < end, f"--since {since} must be earlier than --until {until}")
    return Period(start, end)


def _check_report_path(path: Path, overwrite: bool) -> None:
    check_input(
        path.suffix.lower() in (".html", ".htm"),
        f"--to must end in .html, got {path}: for records, redirect the output of --json",
    )
    check_input(
        overwrite or not path.exists(), f"{path} exists: choose another path, or pass --overwrite"
    )


def _print_table(episodes: list[Episode], now: float) -> None:
    padded_columns = []
    for heading, cells in build_episode_table(episodes, now).items():
        width = max(map(cell_len, [heading, *cells]))
        pad = str.rjust if heading in NUMBER_COLUMNS else str.ljust
        padded_columns.append([pad(c, width + len(c) - cell_len(c)) for c in [heading, *cells]])
    for row in zip(*padded_columns, strict=True):
        print("  ".join(row).rstrip())


def _print_records(
    reader: StateReader, stream_ids: list[int], episodes: list[Episode], period: Period
) -> None:
    """Print the alarms of `episodes`, which can precede `period`, and then its other records."""
    for episode in episodes:
        if isinstance(episode.opening, Alarm):
            _print_json(msgspec.to_builtins(episode.opening) | {"active": episode.is_active})
    for stored in reader.read_events(stream_ids, *period):
        if not isinstance(stored.record, Alarm):
            _print_json(stored.record)


def _print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def run_history(arguments: argparse.Namespace, _settings: Settings) -> int:
    """List or draw the stored events that `arguments` select, and return the exit status."""
    now = time.time()
    period = _parse_period(arguments.since, arguments.until, now)
    if arguments.report_path:
        _check_report_path(arguments.report_path, arguments.replaces_report)
    with open_state(arguments.state_directory) as reader:
        streams = select_streams(reader, arguments.stream)
        stream_ids = [stream.id for stream in streams]
        episodes = [
            episode
            for episode in read_episodes(reader, stream_ids)
            if episode.start <= period.end and episode.end >= period.start
        ]
        if arguments.report_path:
            page = render_history_report(reader, streams, episodes, period)
            path, overwrite = str(arguments.report_path), arguments.replaces_report
            input_paths = list_database_paths(arguments.state_directory)
            with open_output_file(path, overwrite, input_paths) as file:
                file.replace_content(page.encode())
        if arguments.json:
            _print_records(reader, stream_ids, episodes, period)
        elif episodes and not arguments.report_path:
            _print_table(episodes, now)
        elif not episodes:
            log.info("no events in %s", format_count(len(streams), "stream"))
    return 0
