"""The result of a task. Batch state stores it, so its encoded field names must not change."""

import zlib
from collections.abc import Iterator

import msgspec
import numpy as np

from eefstream.errors import InputError, format_error
from eefstream.records import AnyRecord
from eefstream.streams import Block, Output, SourceFile
from eefstream.text import redact_passwords


class _StoredOutput(msgspec.Struct):
    """An output's records and block metadata, without samples. `rate` is 0 if it had no block."""

    stream: str
    records: list[AnyRecord]
    rate: float = 0.0
    end_index: int = msgspec.field(default=0, name="end")
    channel_count: int = msgspec.field(default=0, name="channels")
    epoch: float | None = None
    names: tuple[str, ...] = ()
    channel_numbers: tuple[int, ...] = ()
    file: SourceFile | None = None


class TaskResult(msgspec.Struct):
    """A task's log messages, failure flag and outputs, each as zlib-compressed JSON."""

    messages: list[str] = msgspec.field(default_factory=list, name="lines")
    failed: bool = False
    encoded_outputs: list[bytes] = msgspec.field(default_factory=list, name="pieces")

    def add_output(self, output: Output, records: list[AnyRecord]) -> int:
        """Store `records` with the metadata of `output`, and return the stored size in bytes."""
        stored = _StoredOutput(output.stream, records)
        if block := output.block:
            stored.rate, stored.end_index, stored.epoch = block.rate, block.end, block.epoch
            stored.channel_count = block.samples.shape[1]
            stored.file = block.file
            stored.names, stored.channel_numbers = block.names, block.channel_numbers
        self.encoded_outputs.append(zlib.compress(msgspec.json.encode(stored), 1))
        return len(self.encoded_outputs[-1])

    def add_error(self, error: Exception, subject: str = "") -> None:
        """Mark the task as failed with `error`, whose message will name `subject`."""
        message = format_error(error) if isinstance(error, InputError | OSError) else repr(error)
        if subject not in message:
            message = f"{subject}: {message}"
        self.messages.append(redact_passwords(message))
        self.failed = True

    def decode_outputs(self) -> Iterator[Output]:
        """Yield the stored outputs. Their blocks have no samples."""
        for encoded in self.encoded_outputs:
            stored = msgspec.json.decode(zlib.decompress(encoded), type=_StoredOutput)
            block = Block(
                stored.stream,
                stored.end_index,
                stored.rate,
                np.empty((0, stored.channel_count)),
                stored.epoch,
                stored.names,
                channel_numbers=stored.channel_numbers,
                file=stored.file,
            )
            yield Output(stored.stream, stored.records, block if stored.rate else None)


def decode_result(encoded: bytes) -> TaskResult:
    """Return the result in `encoded`, which is MessagePack."""
    return msgspec.msgpack.decode(encoded, type=TaskResult)


def is_valid_result(encoded: bytes) -> bool:
    """Return whether `encoded` is a complete result whose outputs match their checksums."""
    try:
        for encoded_output in decode_result(encoded).encoded_outputs:
            zlib.decompress(encoded_output)
    except (msgspec.DecodeError, UnicodeDecodeError, zlib.error):
        return False
    return True
