"""Access to the state database from outside the tracking process."""

import math
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from eefstream.records import Event
from eefstream.state.database import connect_for_reading
from eefstream.state.locks import is_owner_running

_EVENT_DECODER = msgspec.json.Decoder(Event)


class StoredStream(NamedTuple):
    """A stream in the database. `origin` is its broker, device or file, without a login."""

    id: int
    name: str
    origin: str
    updated_at: float
    """The Unix time of the latest write."""
    owner: str | None
    """The run that wrote last."""


class StoredRecord(NamedTuple):
    """A `record` of the stream `stream_id`. `time` is the Unix time of its `timestamp`."""

    stream_id: int
    time: float
    record: Event


class StateReader:
    """Queries the database in `directory`, while trackers may be writing to it.

    Raises `InputError` if there is no database, and `sqlite3.Error` if it cannot be read.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._connection = directory, connect_for_reading(directory)

    def __enter__(self) -> "StateReader":
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def list_streams(self) -> list[StoredStream]:
        """Return every stream, ordered by name. Streams of different origins can share a name."""
        query = "SELECT id, name, origin, updated_at, owner FROM streams ORDER BY name, origin"
        return [StoredStream(*row) for row in self._connection.execute(query)]

    def is_tracked(self, stream: StoredStream) -> bool:
        """Return whether a running process owns `stream`."""
        return is_owner_running(self._directory, stream.owner)

    def read_events(
        self,
        stream_ids: Collection[int],
        since: float = -math.inf,
        until: float = math.inf,
        types: Collection[str] = (),
    ) -> Iterator[StoredRecord]:
        """Yield the records other than trends of `stream_ids`, in order of time.

        `since` and `until` are inclusive Unix times. `types` selects record types; empty is all.
        """
        return self._read_records("events", stream_ids, (since, until), types)

    def read_trends(
        self, stream_ids: Collection[int], since: float = -math.inf, until: float = math.inf
    ) -> Iterator[StoredRecord]:
        """Yield the trends of `stream_ids` from the Unix time `since` to `until`, in order."""
        return self._read_records("trends", stream_ids, (since, until), ())

    def request_accept(self, stream_id: int) -> int:
        """Ask the owner of `stream_id` to accept its alarms, and return the id of the request.

        A tracker polls twice a second. Without one, the request waits for the next run.
        """
        statement = "INSERT INTO accept_requests (stream_id, requested_at) VALUES (?, ?)"
        return self._connection.execute(statement, (stream_id, time.time())).lastrowid or 0

    def get_cleared_count(self, request_id: int) -> int | None:
        """Return the number of alarms that `request_id` cleared, or None while it is pending."""
        query = "SELECT cleared_count FROM accept_requests WHERE id = ?"
        row = self._connection.execute(query, (request_id,)).fetchone()
        return row[0] if row else None

    def cancel_request(self, request_id: int) -> None:
        """Delete the accept request `request_id`."""
        self._connection.execute("DELETE FROM accept_requests WHERE id = ?", (request_id,))

    def _read_records(
        self,
        table: str,
        stream_ids: Collection[int],
        period: tuple[float, float],
        types: Collection[str],
    ) -> Iterator[StoredRecord]:
        id_list = ",".join(str(int(stream_id)) for stream_id in stream_ids)
        type_filter = f"AND type IN ({','.join('?' for _ in types)})" if types else ""
        query = (
            f"SELECT stream_id, time, json FROM {table} WHERE stream_id IN ({id_list}) "
            f"AND time BETWEEN ? AND ? {type_filter} ORDER BY time, rowid"
        )
        for stream_id, unix_time, text in self._connection.execute(query, (*period, *types)):
            try:
                yield StoredRecord(stream_id, unix_time, _EVENT_DECODER.decode(text))
            except msgspec.ValidationError:  # a type of a later release, or null for a NaN
                continue
