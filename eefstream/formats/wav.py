"""Uncompressed samples from WAV and similar containers, read to the real end of the input."""

import logging
import re
from collections.abc import Iterator

from eefstream.arrays import Array
from eefstream.errors import InputError, check_input
from eefstream.formats.byte_reader import ByteReader
from eefstream.formats.pcm import SampleFormat, decode_samples
from eefstream.formats.pcm_headers import (
    SIGNATURE_BYTES,
    PcmHeader,
    has_pcm_signature,
    read_header,
)
from eefstream.formatting import format_duration
from eefstream.streams import BLOCK_SAMPLES, Block

log = logging.getLogger(__name__)

MAGICS = (b"RIFF", b"RIFX", b"RF64", b"BW64")

# Chunks that writers append without updating the size of the file, or that CAF does not declare.
_TRAILER_ID = re.compile(
    rb"LIST|ID3|id3 |TAG|bext|cue |guan|iXML"
    rb"|(?:info|free|chan|peak|strg|mark|regn|uuid|ovvw|edct|umid|inst|midi)\0{4}"
)
_WAV_HEADER = re.compile(rb"RIFF....WAVE(?:fmt |JUNK|bext)", re.DOTALL)
_WAV_HEADER_BYTES = 16
_MAX_PADDING_BYTES = 7


def warn_truncated(source: object, seconds: float) -> None:
    """Log that only the first `seconds` of the file or pipe `source` could be read."""
    if seconds:
        duration = format_duration(seconds)
        log.warning("%s is truncated: only the first %s could be read", source, duration)


def check_same_layout(source: object, old: tuple[float, int], new: tuple[float, int]) -> None:
    """Raise `InputError` if the (rate, channel count) of `source` differs from `old` to `new`."""
    check_input(
        new == old,
        f"{source} changes from {old[1]} channel(s) at {old[0]:g} Hz to {new[1]} at {new[0]:g} Hz: "
        "pass its parts as separate files",
    )


def read_pcm_blocks(
    reader: ByteReader, first_header: PcmHeader, name: str, source: object
) -> Iterator[Block]:
    """Yield the samples after `first_header`, and those of concatenated files, as stream `name`.

    `reader` is at the first sample. `source` names the input in messages.
    """
    header: PcmHeader | None = first_header
    index = 0
    while header:
        sample_format, start_index = header.sample_format, index
        if sample_format is None:
            raise InputError(f"{source} has compressed {header.container}: convert it to PCM")
        description = f"{header.container}, {sample_format.name}, rate from its header"
        parts = _read_data(reader, header, _get_block_bytes(sample_format, header.channel_count))
        for samples in _decode_parts(parts, sample_format, header.channel_count):
            yield Block(name, index, header.rate, samples, description=description)
            index += len(samples)
        frame_bytes = sample_format.width * header.channel_count
        stated_count = (header.data_bytes or 0) // frame_bytes
        if index - start_index < stated_count:
            warn_truncated(source, index / header.rate)
        layout = header.rate, header.channel_count
        try:
            header = read_header(reader)
        except InputError as error:
            log.warning("%s ends with a file that is not readable: %s", source, error)
            return
        if header:
            check_same_layout(source, layout, (header.rate, header.channel_count))


def read_raw_samples(
    reader: ByteReader, sample_format: SampleFormat, channel_count: int
) -> Iterator[Array]:
    """Yield arrays (n, `channel_count`) decoded from `sample_format`, as `reader` provides them."""
    block_bytes = _get_block_bytes(sample_format, channel_count)
    parts = iter(lambda: reader.read_available(block_bytes), b"")
    return _decode_parts(parts, sample_format, channel_count)


def _get_block_bytes(sample_format: SampleFormat, channel_count: int) -> int:
    return max(BLOCK_SAMPLES // channel_count, 1) * sample_format.width * channel_count


def _decode_parts(
    parts: Iterator[bytes], sample_format: SampleFormat, channel_count: int
) -> Iterator[Array]:
    frame_bytes, pending = sample_format.width * channel_count, b""
    for part in parts:
        pending += part
        if complete_bytes := len(pending) - len(pending) % frame_bytes:
            yield decode_samples(memoryview(pending)[:complete_bytes], sample_format, channel_count)
            pending = pending[complete_bytes:]


def _read_data(reader: ByteReader, header: PcmHeader, block_bytes: int) -> Iterator[bytes]:
    """Yield the sample bytes of one file. Leave `reader` at the next header or the end of input."""
    if (remaining_bytes := header.data_bytes) is not None:
        while remaining_bytes and (
            part := reader.read_available(min(block_bytes, remaining_bytes))
        ):
            remaining_bytes -= len(part)
            yield part
        following = reader.peek_bytes(header.padding_bytes + SIGNATURE_BYTES)
        for padding_bytes in (header.padding_bytes, 0):  # some writers omit the padding
            if has_pcm_signature(following[padding_bytes:]):
                reader.read_bytes(padding_bytes)
                return
        if _is_trailer(following[header.padding_bytes :], header) or _is_trailer(following, header):
            for _ in _read_until_wav_header(reader, block_bytes):
                pass
            return
    yield from _read_until_wav_header(reader, block_bytes)


def _read_until_wav_header(reader: ByteReader, block_bytes: int) -> Iterator[bytes]:
    while part := reader.read_available(block_bytes):
        tail = part[1 - _WAV_HEADER_BYTES :]
        may_split_header = b"RIFF" in tail or tail.endswith((b"R", b"RI", b"RIF"))
        lookahead = reader.peek_bytes(_WAV_HEADER_BYTES - 1) if may_split_header else b""
        if match := _WAV_HEADER.search(part + lookahead):
            reader.prepend_bytes(part[match.start() :])
            yield part[: match.start()]
            return
        yield part


def _is_trailer(data: bytes, header: PcmHeader) -> bool:
    """Distinguish a chunk header from samples written after the last update of `header`."""
    has_ascii_id = all(32 <= byte < 127 for byte in data[:4])
    size = min(int.from_bytes(data[4:8], "little"), int.from_bytes(data[4:8], "big"))
    if header.container == "W64":  # its ids are GUIDs
        is_declared_chunk = header.trailer_bytes > _MAX_PADDING_BYTES
    else:
        is_declared_chunk = has_ascii_id and size + 8 <= header.trailer_bytes + 1
    is_end_of_input = len(data) <= _MAX_PADDING_BYTES and bool(header.data_bytes)
    return is_declared_chunk or bool(_TRAILER_ID.match(data)) or is_end_of_input
