"""One run's use of the state directory: queues its writes, and schedules its checkpoints."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from eefstream.errors import InputError, format_error
from eefstream.records import AnyRecord
from eefstream.state.database import connect_for_reading, is_corruption
from eefstream.state.schedule import CheckpointSchedule
from eefstream.state.writer import OutboxKey, StateWriter, StreamKey, WriteBatch

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.25
_RETRY_INTERVAL_SECONDS = 2.0
_COMMIT_TIMEOUT_SECONDS = 2.0
_MAX_UNWRITTEN_RECORDS = 200_000
_MAX_UNWRITTEN_CHECKPOINT_BYTES = 2**28

STORAGE_ERRORS = (OSError, sqlite3.Error, InputError)


class StateSession:
    """The connection of one run to the state `directory`. Its methods run on the event loop.

    Writes are appended to `batch`. While they fail, they are kept in memory and retried.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.batch = WriteBatch()
        self.schedule = CheckpointSchedule()
        self.record_listeners: list[Callable[[AnyRecord, str], None]] = []
        """Each is called with every record that is queued, and its JSON."""
        self._writer, self._active_batch = StateWriter(directory), WriteBatch()
        self._has_work, self._has_commit = asyncio.Event(), asyncio.Event()
        self._requested_commit = self._completed_commit = 0  # sequence numbers
        self._failure: str | None = None
        self._is_stalled = self._is_closing = False
        self._serves_accept_requests = True
        self._dropped_count = 0

    @property
    def has_failure(self) -> bool:
        """Whether writes are failing."""
        return self._failure is not None

    def get_owner(self) -> str | None:
        """Return the name of this run in `owner` columns, or None if the database is not open."""
        return self._writer.get_owner()

    def update_outbox(self, key: OutboxKey, text: str | None) -> None:
        """Queue `text`, the JSON of the outbox row `key`, or with None the row's deletion."""
        self.batch.outbox_changes[key] = text
        self._has_work.set()

    def open_database(self) -> None:
        """Create or open the database. This can raise any of `STORAGE_ERRORS`."""
        self._writer.open_database()

    def report_failure(self, error: Exception) -> None:
        """Log that `error` prevents writes, unless that is already known."""
        if self._failure is None:
            self._failure = format_error(error)
            log.error(
                "state is not being saved in %s: %s; tracking continues",
                self.directory,
                self._failure,
            )

    def query_rows(self, query: str, parameters: Sequence[Any]) -> list[Any]:
        """Return the rows of `query`, or no rows if the database cannot be read."""
        try:
            with closing(connect_for_reading(self.directory)) as connection:
                return connection.execute(query, parameters).fetchall()
        except STORAGE_ERRORS as error:
            if is_corruption(error):
                self.batch.corruption = error
            else:
                self.report_failure(error)
            return []

    def load_checkpoint(self, key: StreamKey) -> bytes | None:
        """Return the latest encoded checkpoint of the stream `key`, written or not."""
        if row := self.batch.checkpoints.get(key) or self._active_batch.checkpoints.get(key):
            return row.data
        if key in self.batch.discarded or key in self._active_batch.discarded:
            return None
        rows = self.query_rows(
            "SELECT data FROM checkpoints JOIN streams ON id = stream_id "
            "WHERE origin = ? AND name = ?",
            key,
        )
        return rows[0][0] if rows else None

    def request_commit(self) -> None:
        """Write `batch` now, and make `wait_for_commit` wait for it."""
        self._requested_commit += 1
        self._has_work.set()

    async def wait_for_commit(self) -> None:
        """Return when the requested commits are complete, or at once if the disk is failing."""
        number = self._requested_commit
        while self._completed_commit < number and not (self._failure or self._is_stalled):
            self._has_commit.clear()
            try:
                await asyncio.wait_for(self._has_commit.wait(), _COMMIT_TIMEOUT_SECONDS)
            except TimeoutError:
                self._is_stalled = True

    def ignore_accept_requests(self) -> None:
        """Leave further accept requests pending, because the sources have ended."""
        self._serves_accept_requests = False

    def request_close(self) -> None:
        """Make `write_batches` write what remains, and return."""
        self._is_closing, self._serves_accept_requests = True, False
        self._has_work.set()

    async def write_batches(self, accept_alarms: Callable[[StreamKey], int]) -> None:
        """Save checkpoints and records until `request_close`.

        `accept_alarms` handles an accept request, and returns the number of cleared alarms.
        """
        loop, executor = asyncio.get_running_loop(), ThreadPoolExecutor(1, "state")
        retry_time, is_last = 0.0, False
        try:
            while not is_last:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_work.wait(), _POLL_INTERVAL_SECONDS)
                self._has_work.clear()
                is_last = self._is_closing
                self.schedule.save_due_checkpoints(time.monotonic())
                if self._failure and time.monotonic() < retry_time and not is_last:
                    continue
                for request_id, key in await self._commit_batch(executor):
                    if self._serves_accept_requests:
                        self.batch.cleared_counts[request_id] = accept_alarms(key)
                        self._has_work.set()
                retry_time = time.monotonic() + _RETRY_INTERVAL_SECONDS
        finally:
            self._is_stalled = True
            await loop.run_in_executor(executor, self._writer.close_database)
            executor.shutdown(wait=False)
        if self._failure:
            log.error("the latest state was not saved in %s: %s", self.directory, self._failure)

    async def _commit_batch(self, executor: ThreadPoolExecutor) -> list[tuple[int, StreamKey]]:
        batch, self.batch = self.batch, WriteBatch()
        self._active_batch, number = batch, self._requested_commit
        try:
            loop = asyncio.get_running_loop()
            requests = await loop.run_in_executor(executor, self._writer.write_batch, batch)
        except STORAGE_ERRORS as error:
            self.report_failure(error)
            batch.merge_batch(self.batch)
            self.batch = batch
            self._limit_unwritten_batch()
            return []
        finally:
            self._active_batch = WriteBatch()
            self._has_commit.set()
        if self._failure:
            loss = f", without {self._dropped_count:,} records" if self._dropped_count else ""
            log.info("state is being saved in %s again%s", self.directory, loss)
        self._failure, self._dropped_count = None, 0
        self._completed_commit, self._is_stalled = number, False
        return requests

    def _limit_unwritten_batch(self) -> None:
        records, checkpoints = self.batch.records, self.batch.checkpoints
        excess_count = max(len(records) - _MAX_UNWRITTEN_RECORDS, 0)
        self._dropped_count += excess_count
        del records[:excess_count]
        changes = self.batch.outbox_changes
        for key in list(changes)[:-_MAX_UNWRITTEN_RECORDS]:
            del changes[key]
        byte_count = sum(len(row.data) for row in checkpoints.values())
        while byte_count > _MAX_UNWRITTEN_CHECKPOINT_BYTES:
            byte_count -= len(checkpoints.pop(next(iter(checkpoints))).data)
