"""Bounds the size of the state database. SQLite reuses the pages of deleted rows."""

import sqlite3
import time
from pathlib import Path

from eefstream.state.database import begin_transaction
from eefstream.state.locks import is_owner_running

MAX_TREND_COUNT = 5_000_000
MAX_EVENT_COUNT = 1_000_000
MAX_ALARM_RECORD_COUNT = 500_000  # kept in addition, so that frequent events do not displace them
MAX_UNUSED_CHECKPOINT_COUNT = 5000
MAX_UNUSED_SECONDS = 400 * 86400.0
MAX_OUTBOX_SECONDS = 30 * 86400.0
_REQUEST_LIFETIME_SECONDS = 86400.0


def delete_expired_rows(connection: sqlite3.Connection, directory: Path) -> None:
    """Delete the oldest rows beyond each limit, from the database in `directory`."""
    now = time.time()
    with begin_transaction(connection):
        connection.execute(
            "DELETE FROM trends WHERE rowid <= (SELECT max(rowid) FROM trends) - ?",
            (MAX_TREND_COUNT,),
        )
        connection.execute(
            "DELETE FROM events WHERE rowid <= (SELECT max(rowid) FROM events) - ? "
            "AND type NOT IN ('alarm', 'detection', 'clear')",
            (MAX_EVENT_COUNT,),
        )
        connection.execute(
            "DELETE FROM events WHERE rowid <= (SELECT rowid FROM events "
            "WHERE rowid <= (SELECT max(rowid) FROM events) - ? "
            "ORDER BY rowid DESC LIMIT 1 OFFSET ?)",
            (MAX_EVENT_COUNT, MAX_ALARM_RECORD_COUNT),
        )
        connection.execute(
            "DELETE FROM accept_requests WHERE cleared_count IS NOT NULL AND requested_at < ?",
            (now - _REQUEST_LIFETIME_SECONDS,),
        )
        connection.execute("DELETE FROM outbox WHERE added_at < ?", (now - MAX_OUTBOX_SECONDS,))
        _delete_unused_checkpoints(connection, directory, now)
        connection.execute(
            "DELETE FROM streams WHERE id NOT IN (SELECT stream_id FROM checkpoints) "
            "AND NOT EXISTS (SELECT 1 FROM events WHERE stream_id = streams.id) "
            "AND NOT EXISTS (SELECT 1 FROM trends WHERE stream_id = streams.id) AND updated_at < ?",
            (now - _REQUEST_LIFETIME_SECONDS,),
        )


def _delete_unused_checkpoints(connection: sqlite3.Connection, directory: Path, now: float) -> None:
    """A checkpoint is unused if its stream has ended, or its owner has stopped."""
    rows = connection.execute(
        "SELECT id, owner, is_ended, updated_at FROM streams JOIN checkpoints ON stream_id = id "
        "ORDER BY is_ended, updated_at DESC"
    ).fetchall()
    owners = {owner for _, owner, _, _ in rows}
    running_owners = {owner for owner in owners if is_owner_running(directory, owner)}
    unused_count = 0
    for stream_id, owner, is_ended, updated_at in rows:
        if is_ended or owner not in running_owners:
            unused_count += 1
            is_surplus = is_ended and unused_count > MAX_UNUSED_CHECKPOINT_COUNT
            if is_surplus or now - updated_at > MAX_UNUSED_SECONDS:
                connection.execute("DELETE FROM checkpoints WHERE stream_id = ?", (stream_id,))
