"""The checkpoints and records of one source's streams."""

import logging
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime

import msgspec

from eefstream.records import AnyRecord
from eefstream.settings import Settings
from eefstream.state.codec import CheckpointError, decode_checkpoint, encode_checkpoint
from eefstream.state.resumption import StreamCheckpoint
from eefstream.state.session import StateSession
from eefstream.state.writer import CheckpointRow, RecordRow, StreamKey
from eefstream.streams import SourceScope

log = logging.getLogger(__name__)

_ENCODER = msgspec.json.Encoder()


class SourceStore:
    """The part of `session` that belongs to the source with `scope`.

    `get_settings` returns the settings of the run, which a reload replaces.
    """

    def __init__(
        self, session: StateSession, scope: SourceScope, get_settings: Callable[[], Settings]
    ) -> None:
        self.session, self.scope, self._get_settings = session, scope, get_settings
        self._has_unsupported_state = False

    def get_key(self, name: str) -> StreamKey:
        """Return the identity of the stream `name`."""
        return StreamKey(self.scope.origin, name)

    def can_resume_stream(self, name: str) -> bool:
        """Return whether the stream `name` can come from this source."""
        return self.scope.can_resume and self.scope.matches_stream(name)

    def resolve_settings(self, name: str) -> Settings:
        """Return the current settings of the stream `name`."""
        return self._get_settings().resolve_stream(name)

    def list_expected_streams(self) -> list[str]:
        """Return the streams of this source that were running when the last run stopped."""
        rows = self.session.query_rows(
            "SELECT name, source FROM streams JOIN checkpoints ON id = stream_id "
            "WHERE origin = ? AND NOT is_ended ORDER BY name",
            (self.scope.origin,),
        )
        return [
            name
            for name, source in rows
            # The name of a series or a field group is longer than its topic.
            if (self.scope.matches_stream(name) or source == self.scope.description != "")
            and not self.resolve_settings(name).input.exclude
        ]

    def load_checkpoint(self, name: str) -> StreamCheckpoint | None:
        """Claim the stream `name`, and return its checkpoint if it has a valid one."""
        key = self.get_key(name)
        self.session.batch.claims.add(key)
        data = self.session.load_checkpoint(key)
        if data is None:
            return None
        try:
            return decode_checkpoint(data)
        except CheckpointError as error:
            self._move_damaged_checkpoint(name, data, error)
            return None

    def find_last_alarm_id(self, name: str) -> int:
        """Return the highest id among the stored alarms of the stream `name`, or 0."""
        rows = self.session.query_rows(
            "SELECT max(json_extract(json, '$.id')) FROM events JOIN streams s ON s.id = stream_id "
            "WHERE origin = ? AND name = ? AND type = 'alarm'",
            self.get_key(name),
        )
        return (rows[0][0] or 0) if rows else 0

    def save_checkpoint(self, name: str, checkpoint: StreamCheckpoint, is_ended: bool) -> None:
        """Queue `checkpoint`. If `is_ended`, the next run does not expect the stream `name`."""
        try:
            data = encode_checkpoint(checkpoint)
        except TypeError as error:  # a registered model or detector has state of its own type
            if not self._has_unsupported_state:
                log.warning("%s: only its alarms are saved: %s", name, error)
            self._has_unsupported_state = True
            checkpoint.tracker = checkpoint.tracker | {"model": None, "detector": None}
            data = encode_checkpoint(checkpoint)
        key, batch = self.get_key(name), self.session.batch
        batch.checkpoints[key] = CheckpointRow(data, self.scope.description, is_ended)
        batch.reopened.discard(key)

    def save_records(self, name: str, records: Sequence[AnyRecord]) -> None:
        """Queue `records` of the stream `name`. One without a `time` gets the current time."""
        key = self.get_key(name)
        for record in records:
            moment = datetime.fromisoformat(record.time).timestamp() if record.time else time.time()
            if record.type == "summary":  # its `time` is that of the stream's start
                moment = time.time()
            row = RecordRow(key, moment, record.type, _ENCODER.encode(record).decode())
            self.session.batch.records.append(row)
            for listener in self.session.record_listeners:
                listener(record, row.json)

    def _move_damaged_checkpoint(self, name: str, data: bytes, error: CheckpointError) -> None:
        content = data if isinstance(data, bytes) else str(data).encode()
        path = self.session.directory / f"damaged-{zlib.crc32(content):08x}.checkpoint"
        with suppress(OSError):  # the next write reports a full disk
            path.write_bytes(content)
        key = self.get_key(name)
        self.session.batch.discarded.add(key)
        log.warning(
            "%s: its checkpoint is damaged (%s), and was moved to %s: the stream starts anew",
            name,
            error,
            path,
        )
