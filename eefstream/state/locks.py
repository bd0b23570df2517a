"""Tells whether the run that owns a stream is alive. The system drops a dead process's lock."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path


def _get_lock_path(directory: Path, owner: str) -> Path:
    return directory / f"run-{owner}.lock"


class RunLock:
    """An exclusive lock on an empty file in `directory`, which identifies a run as `owner`.

    SQLite takes the lock, because its locks are portable and also separate threads.
    """

    def __init__(self, directory: Path) -> None:
        self.owner = f"{os.getpid()}-{os.urandom(4).hex()}"
        self._path = _get_lock_path(directory, self.owner)
        self._connection = sqlite3.connect(
            self._path, isolation_level=None, check_same_thread=False
        )
        self._connection.execute("PRAGMA journal_mode = OFF")
        self._connection.execute("BEGIN EXCLUSIVE")

    def release_lock(self) -> None:
        """Release the lock, and delete its file."""
        self._connection.close()
        self._path.unlink(missing_ok=True)


def is_owner_running(directory: Path, owner: str | None) -> bool:
    """Return whether the `RunLock` of `owner` in `directory` is held."""
    if owner is None:
        return False
    uri = _get_lock_path(directory, owner).absolute().as_uri()
    try:
        with closing(sqlite3.connect(f"{uri}?mode=ro", timeout=0, uri=True)) as connection:
            connection.execute("PRAGMA user_version")
    except sqlite3.OperationalError as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def delete_stale_lock(directory: Path, owner: str) -> None:
    """Delete the lock file in `directory` of `owner`, a run that was killed."""
    _get_lock_path(directory, owner).unlink(missing_ok=True)
