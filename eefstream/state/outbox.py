"""The alarms, detections and clears that a target has not acknowledged, kept across restarts."""

import asyncio
import hashlib
from collections.abc import Iterable
from contextlib import closing

import msgspec

from eefstream.records import Alarm, AnyRecord, Clear, Detection
from eefstream.state.database import begin_transaction, connect_database
from eefstream.state.locks import is_owner_running
from eefstream.state.session import STORAGE_ERRORS, StateSession
from eefstream.state.writer import OutboxKey

AlarmRecord = Alarm | Detection | Clear

_DECODER = msgspec.json.Decoder(AlarmRecord)
_HASH_ITERATIONS = 50_000  # a URL can contain a short password, so guessing must be slow


class Outbox:
    """The undelivered records of the target that `identity`, such as its URL, identifies.

    Only a hash of `identity` is stored. `record_types` are the types that the target receives.
    Each such record is added in the transaction that stores it, so that no kill can lose it.
    Until `attach_session` is called, nothing is stored. Methods run on the event loop.
    """

    def __init__(
        self, identity: str, record_types: Iterable[str] = ("alarm", "detection", "clear")
    ) -> None:
        secret = identity.encode(errors="backslashreplace")
        self._target = hashlib.pbkdf2_hmac("sha256", secret, b"outbox", _HASH_ITERATIONS).hex()
        self.record_types = frozenset(record_types)
        self._session: StateSession | None = None

    @property
    def is_durable(self) -> bool:
        """Whether the next run will find the undelivered records."""
        return self._session is not None and not self._session.has_failure

    def attach_session(self, session: StateSession) -> None:
        """Add the records that `session` saves from now on."""
        self._session = session
        session.record_listeners.append(self._add_record)

    async def claim_records(self) -> list[AlarmRecord]:
        """Return the records that runs which have stopped left undelivered, oldest first."""
        if self._session is None or (owner := self._session.get_owner()) is None:
            return []
        try:
            return await asyncio.to_thread(self._claim_rows, self._session, owner)
        except STORAGE_ERRORS as error:
            self._session.report_failure(error)
            return []

    def delete_record(self, record: AnyRecord) -> None:
        """Delete `record`, which was delivered or given up. An unknown record is ignored."""
        if self._session and record.type in self.record_types:
            self._session.update_outbox(self._get_key(record), None)

    def _add_record(self, record: AnyRecord, text: str) -> None:
        if self._session and record.type in self.record_types:
            self._session.update_outbox(self._get_key(record), text)

    def _get_key(self, record: AnyRecord) -> OutboxKey:
        assert isinstance(record, AlarmRecord)
        identity = record.stream, record.type, record.id, record.timestamp, record.time
        return OutboxKey(self._target, msgspec.json.encode(identity).decode())

    def _claim_rows(self, session: StateSession, owner: str) -> list[AlarmRecord]:
        query = "SELECT owner, json FROM outbox WHERE target = ? AND owner != ? ORDER BY rowid"
        with closing(connect_database(session.directory)) as connection:
            with begin_transaction(connection):
                rows = connection.execute(query, (self._target, owner)).fetchall()
                owners = {row_owner for row_owner, _ in rows}
                stopped = {name for name in owners if not is_owner_running(session.directory, name)}
                connection.executemany(
                    "UPDATE outbox SET owner = ? WHERE target = ? AND owner = ?",
                    ((owner, self._target, name) for name in stopped),
                )
            return [_DECODER.decode(text) for row_owner, text in rows if row_owner in stopped]
