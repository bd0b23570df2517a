"""Opens the state database and selects its streams, for `history` and `accept`."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from eefstream.errors import InputError
from eefstream.state.database import get_state_directory
from eefstream.state.queries import StateReader, StoredStream
from eefstream.stream_patterns import is_file_match, is_topic_match


@contextmanager
def open_state(directory: str | None) -> Iterator[StateReader]:
    """Open `directory`, the value of `--state`. A database error becomes an `InputError`."""
    path = get_state_directory(directory)
    try:
        with StateReader(path) as reader:
            yield reader
    except sqlite3.Error as error:
        raise InputError(f"the state database in {path} cannot be used: {error}") from None


def _is_match(pattern: str, stream: StoredStream) -> bool:
    is_topic = stream.origin.startswith(("mqtt://", "mqtts://"))
    return is_topic_match(pattern, stream.name) if is_topic else is_file_match(pattern, stream.name)


def select_streams(reader: StateReader, pattern: str | None) -> list[StoredStream]:
    """Return the streams named `pattern`, or else those that match it; all if it is None.

    Raises `InputError` with the nearest name if `pattern` selects none.
    """
    streams = reader.list_streams()
    if pattern is None:
        return streams
    selected = [stream for stream in streams if stream.name == pattern]
    selected = selected or [stream for stream in streams if _is_match(pattern, stream)]
    if selected:
        return selected
    nearest = get_close_matches(pattern, [stream.name for stream in streams], n=1, cutoff=0)
    remedy = f"did you mean {nearest[0]!r}?" if nearest else "the state directory has no streams"
    raise InputError(f"no stream matches {pattern!r}: {remedy}")
