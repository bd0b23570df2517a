"""A run's writes to the state database. The calls block, so they belong on a thread."""

import logging
import sqlite3
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from eefstream.state.database import (
    DATABASE_NAME,
    begin_transaction,
    connect_database,
    is_corruption,
)
from eefstream.state.locks import RunLock, delete_stale_lock, is_owner_running
from eefstream.state.retention import delete_expired_rows

log = logging.getLogger(__name__)

_RETENTION_INTERVAL_SECONDS = 600.0
_HANDOVER_SECONDS = 10.0  # for a previous owner that is still shutting down
_MAX_CONFLICT_WARNINGS = 5
_MAX_WAL_BYTES = 2**25  # that remain allocated after a burst of writes


class StreamKey(NamedTuple):
    """The identity of a stream."""

    origin: str
    name: str


class CheckpointRow(NamedTuple):
    """An encoded checkpoint, and the `SourceScope.description` of its source."""

    data: bytes
    source: str
    is_ended: bool


class RecordRow(NamedTuple):
    """A record as JSON, with its Unix time."""

    key: StreamKey
    time: float
    type: str
    json: str


class OutboxKey(NamedTuple):
    """The hash of a target, and the identity of a record that is due to it."""

    target: str
    record_key: str


@dataclass
class WriteBatch:
    """The writes of one transaction."""

    claims: set[StreamKey] = field(default_factory=set)
    records: list[RecordRow] = field(default_factory=list)
    checkpoints: dict[StreamKey, CheckpointRow] = field(default_factory=dict)
    reopened: set[StreamKey] = field(default_factory=set)
    """The streams whose stored checkpoint must not be marked as ended."""
    cleared_counts: dict[int, int] = field(default_factory=dict)
    """By the id of an accept request."""
    discarded: set[StreamKey] = field(default_factory=set)
    """The streams whose stored checkpoint is damaged."""
    outbox_changes: dict[OutboxKey, str | None] = field(default_factory=dict)
    """The JSON of each record to add, or None to delete it."""
    corruption: Exception | None = None
    """The error of a read that found the database damaged."""

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def merge_batch(self, later: "WriteBatch") -> None:
        """Append the writes of `later`."""
        self.claims |= later.claims
        self.records += later.records
        self.checkpoints |= later.checkpoints
        self.reopened = (self.reopened - later.checkpoints.keys()) | later.reopened
        self.cleared_counts |= later.cleared_counts
        self.discarded |= later.discarded
        self.outbox_changes |= later.outbox_changes
        self.corruption = later.corruption


def _write_outbox_changes(connection: sqlite3.Connection, batch: WriteBatch, owner: str) -> None:
    for key, text in batch.outbox_changes.items():
        if text is None:
            connection.execute("DELETE FROM outbox WHERE target = ? AND record_key = ?", key)
        else:
            values = *key, owner, time.time(), text
            connection.execute("INSERT OR REPLACE INTO outbox VALUES (?, ?, ?, ?, ?)", values)


class StateWriter:
    """Writes to the database in `directory`, for the streams that no other running process owns.

    Methods raise `OSError` or `sqlite3.Error`, and can be called again afterwards.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._path = directory, directory / DATABASE_NAME
        self._connection: sqlite3.Connection | None = None
        self._lock: RunLock | None = None
        self._inode: int | None = None
        self._conflict_times: dict[StreamKey, float] = {}  # by time.monotonic
        self._retention_time = time.monotonic()

    def get_owner(self) -> str | None:
        """Return the name of this run in `owner` columns, or None if it holds no lock."""
        return self._lock.owner if self._lock else None

    def open_database(self) -> sqlite3.Connection:
        """Return the connection. A missing, replaced or damaged database is opened anew."""
        if self._connection and self._inode == self._get_inode():
            return self._connection
        self._close_connection()
        self._inode = self._get_inode()
        try:
            connection = connect_database(self._directory, create=True)
        except sqlite3.DatabaseError as error:
            if not is_corruption(error):
                raise
            self._move_damaged_database(error)
            connection = connect_database(self._directory, create=True)
        # In WAL mode, a power cut can then lose the latest commits, but damages nothing.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute(f"PRAGMA journal_size_limit = {_MAX_WAL_BYTES}")
        self._lock = self._lock or RunLock(self._directory)
        self._connection, self._inode = connection, self._get_inode()
        return connection

    def write_batch(self, batch: WriteBatch) -> list[tuple[int, StreamKey]]:
        """Commit `batch`, and return the pending accept requests for this run's streams."""
        if batch.corruption:
            self._move_damaged_database(batch.corruption)
        connection = self.open_database()
        assert self._lock
        try:
            if time.monotonic() >= self._retention_time:
                self._retention_time = time.monotonic() + _RETENTION_INTERVAL_SECONDS
                delete_expired_rows(connection, self._directory)
            if batch:
                with begin_transaction(connection):
                    self._write_rows(connection, batch, self._lock.owner)
                    _write_outbox_changes(connection, batch, self._lock.owner)
            rows = connection.execute(
                "SELECT r.id, origin, name FROM accept_requests r JOIN streams s "
                "ON s.id = stream_id WHERE cleared_count IS NULL AND owner = ?",
                (self._lock.owner,),
            )
            return [(request_id, StreamKey(origin, name)) for request_id, origin, name in rows]
        except sqlite3.DatabaseError as error:
            if is_corruption(error):
                self._move_damaged_database(error)
            raise

    def close_database(self) -> None:
        """Close the connection, and give up all streams."""
        self._close_connection()
        if self._lock:
            self._lock.release_lock()
            self._lock = None

    def _close_connection(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _get_inode(self) -> int | None:
        return self._path.stat().st_ino if self._path.exists() else None

    def _move_damaged_database(self, error: Exception) -> None:
        self._close_connection()
        if self._inode != self._get_inode():  # another process has already done so
            return
        target = self._directory / f"damaged-{time.strftime('%Y%m%dT%H%M%S')}.db"
        for suffix in ("-wal", "-shm", ""):
            if (path := Path(f"{self._path}{suffix}")).exists():
                path.replace(f"{target}{suffix}")
        log.warning("%s is damaged (%s), and was moved to %s", self._path, error, target.name)

    def _write_rows(self, connection: sqlite3.Connection, batch: WriteBatch, owner: str) -> None:
        keys = {*batch.claims, *batch.checkpoints, *batch.reopened, *batch.discarded}
        keys.update(row.key for row in batch.records)
        ids = {key: self._acquire_stream(connection, key, owner) for key in keys}
        for key, unix_time, record_type, text in batch.records:
            if ids[key]:
                table = "trends" if record_type == "trend" else "events"
                values = ids[key], unix_time, record_type, text
                connection.execute(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", values)
        connection.executemany(
            "DELETE FROM checkpoints WHERE stream_id = ?", ((ids[key],) for key in batch.discarded)
        )
        # An update in place lets SQLite skip the pages that have not changed.
        connection.executemany(
            "INSERT INTO checkpoints (stream_id, data, source, is_ended) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (stream_id) DO UPDATE SET "
            "data = excluded.data, source = excluded.source, is_ended = excluded.is_ended",
            ((ids[key], *row) for key, row in batch.checkpoints.items() if ids[key]),
        )
        connection.executemany(
            "UPDATE checkpoints SET is_ended = 0 WHERE stream_id = ? AND is_ended",
            ((ids[key],) for key in batch.reopened),
        )
        connection.executemany(
            "UPDATE accept_requests SET cleared_count = ? WHERE id = ?",
            ((count, request_id) for request_id, count in batch.cleared_counts.items()),
        )

    def _acquire_stream(
        self, connection: sqlite3.Connection, key: StreamKey, owner: str
    ) -> int | None:
        """Return the id of the stream `key`, or None if it belongs to a run other than `owner`."""
        now = time.monotonic()
        query = "SELECT id, owner FROM streams WHERE origin = ? AND name = ?"
        row = connection.execute(query, key).fetchone()
        if row is None:
            statement = "INSERT INTO streams (origin, name, owner, updated_at) VALUES (?, ?, ?, ?)"
            return connection.execute(statement, (*key, owner, time.time())).lastrowid
        stream_id, previous_owner = row
        if previous_owner and previous_owner != owner:
            # A lasting conflict is final, or this run would take over during the owner's restart.
            if now - self._conflict_times.get(key, now) > _HANDOVER_SECONDS:
                return None
            if is_owner_running(self._directory, previous_owner):
                self._report_conflict(key, previous_owner)
                return None
            delete_stale_lock(self._directory, previous_owner)
        if self._conflict_times.pop(key, None):
            log.info("%s: its previous owner has stopped, so this run saves its state", key.name)
        statement = "UPDATE streams SET owner = ?, updated_at = ? WHERE id = ?"
        connection.execute(statement, (owner, time.time(), stream_id))
        return stream_id

    def _report_conflict(self, key: StreamKey, owner: str) -> None:
        if key in self._conflict_times:
            return
        self._conflict_times[key] = time.monotonic()
        if len(self._conflict_times) <= _MAX_CONFLICT_WARNINGS:
            log.warning(
                "%s: process %s owns its state, so this run does not save it: use another --state",
                key.name,
                owner.partition("-")[0],
            )
