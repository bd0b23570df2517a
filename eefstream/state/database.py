"""The location and the schema of the state database. docs/state.md describes the format."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from eefstream.errors import InputError
from eefstream.settings import Settings

DATABASE_NAME = "state.db"
SCHEMA_VERSION = 1
BUSY_TIMEOUT_SECONDS = 3.0

_SCHEMA = (
    """CREATE TABLE streams (
        id INTEGER PRIMARY KEY AUTOINCREMENT, origin TEXT NOT NULL, name TEXT NOT NULL,
        owner TEXT, updated_at REAL NOT NULL, UNIQUE (name, origin))""",
    """CREATE TABLE checkpoints (
        stream_id INTEGER PRIMARY KEY, source TEXT NOT NULL, is_ended INTEGER NOT NULL,
        data BLOB NOT NULL)""",
    """CREATE TABLE events (
        stream_id INTEGER NOT NULL, time REAL NOT NULL, type TEXT NOT NULL, json TEXT NOT NULL)""",
    """CREATE TABLE trends (
        stream_id INTEGER NOT NULL, time REAL NOT NULL, type TEXT NOT NULL, json TEXT NOT NULL)""",
    "CREATE INDEX events_by_stream ON events (stream_id, time)",
    "CREATE INDEX trends_by_stream ON trends (stream_id, time)",
    """CREATE TABLE accept_requests (
        id INTEGER PRIMARY KEY AUTOINCREMENT, stream_id INTEGER NOT NULL,
        requested_at REAL NOT NULL, cleared_count INTEGER)""",
    """CREATE TABLE outbox (
        target TEXT NOT NULL, record_key TEXT NOT NULL, owner TEXT NOT NULL,
        added_at REAL NOT NULL, json TEXT NOT NULL, UNIQUE (target, record_key))""",
)


def get_state_directory(directory: str | None = None) -> Path:
    """Return `directory`, the value of `--state`, or else the user's default state directory."""
    return Path(directory) if directory else platformdirs.user_state_path("eefstream")


def list_database_paths(directory: str | None) -> list[Path]:
    """Return the files of the database in `directory`, the value of `--state`."""
    path = get_state_directory(directory) / DATABASE_NAME
    return [Path(f"{path}{suffix}") for suffix in ("", "-wal", "-shm")]


def list_protected_paths(settings: Settings) -> list[Path]:
    """Return the paths that no output of a run with `settings` may replace."""
    return [*settings.list_input_paths(), *list_database_paths(settings.cluster.state)]


def is_corruption(error: Exception) -> bool:
    """Return whether `error` means that the database file is damaged."""
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextmanager
def begin_transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Hold the write lock of `connection`. Commit on exit, or roll back on an exception."""
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def connect_database(directory: Path, create: bool = False) -> sqlite3.Connection:
    """Return an autocommit connection to the database in `directory`.

    With `create`, a missing directory and database are created, for their owner only.
    """
    path = directory / DATABASE_NAME
    if create:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():  # closing a descriptor would drop this process's SQLite locks
            path.touch(mode=0o600)
    elif not path.is_file():
        raise InputError(f"{directory} has no {DATABASE_NAME}: name the directory with --state")
    connection = sqlite3.connect(
        path, BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
    )
    try:
        version = _get_schema_version(connection)
        if version > SCHEMA_VERSION:
            raise InputError(
                f"{path} has schema version {version}, and this release reads {SCHEMA_VERSION}: "
                "upgrade eefstream, or name another directory with --state"
            )
        if create and not version:
            _create_schema(connection)
    except BaseException:
        connection.close()
        raise
    return connection


def connect_for_reading(directory: Path) -> sqlite3.Connection:
    """Return a connection to the database in `directory`, which is read-only on a full disk."""
    try:
        return connect_database(directory)
    except sqlite3.OperationalError:  # there is no space for the WAL index
        uri = (directory / DATABASE_NAME).absolute().as_uri()
        return sqlite3.connect(f"{uri}?immutable=1", uri=True)


def _get_schema_version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def _create_schema(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    with begin_transaction(connection):
        if not _get_schema_version(connection):  # another process may have created it meanwhile
            for statement in _SCHEMA:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")
