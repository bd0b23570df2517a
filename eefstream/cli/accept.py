"""`eefstream accept`: makes the current state of a stream normal, which ends its alarms."""

import argparse
import logging
import time

from eefstream.cli.stored_streams import open_state, select_streams
from eefstream.formatting import format_change, format_channels, format_count
from eefstream.settings import Settings
from eefstream.state.episodes import Episode, read_episodes
from eefstream.state.queries import StateReader, StoredStream
from eefstream.text import escape_control_characters
from eefstream.ui.episode_table import format_utc

log = logging.getLogger(__name__)

_REPLY_TIMEOUT_SECONDS = 15.0
_POLL_INTERVAL_SECONDS = 0.05


def _print_result(stream: StoredStream, text: str, episodes: list[Episode]) -> None:
    print(f"{escape_control_characters(stream.name)}: {text}")
    for episode in episodes:
        event = episode.event
        change = " ".join([format_channels(event, False), *format_change(event)]).lstrip()
        print(f"  alarm {event.id} since {format_utc(episode.start)} UTC: {change}")


def _wait_for_reply(reader: StateReader, request_id: int, deadline: float) -> int | None:
    """Return the number of cleared alarms, or None at the monotonic time `deadline`."""
    while (count := reader.get_cleared_count(request_id)) is None and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
    return count


def run_accept(arguments: argparse.Namespace, _settings: Settings) -> int:
    """Accept the alarms of `arguments.stream`. Return 1 if a running tracker does not reply."""
    with open_state(arguments.state_directory) as reader:
        requests, status = [], 0
        for stream in select_streams(reader, arguments.stream):
            active = [e for e in read_episodes(reader, [stream.id]) if e.is_active]
            if reader.is_tracked(stream):  # it may have alarms that are not stored yet
                requests.append((stream, active, reader.request_accept(stream.id)))
            elif active:
                reader.request_accept(stream.id)
                alarms = format_count(len(active), "alarm")
                _print_result(stream, f"no tracker runs: its next start accepts {alarms}", active)
            else:
                _print_result(stream, "no alarm to accept", [])
        deadline = time.monotonic() + _REPLY_TIMEOUT_SECONDS
        for stream, active, request_id in requests:
            count = _wait_for_reply(reader, request_id, deadline)
            if count is None:
                reader.cancel_request(request_id)  # a late one would accept later alarms too
                log.error(
                    "%s: its tracker did not reply within %g s: try again",
                    stream.name,
                    _REPLY_TIMEOUT_SECONDS,
                )
                status = 1
            elif count:
                _print_result(stream, f"accepted {format_count(count, 'alarm')}", active)
            else:
                _print_result(stream, "no alarm to accept", [])
    return status
