"""Sequential parsers for the headers of WAV, Wave64, AIFF, CAF and AU.

libsndfile trusts the data size in a header, which is stale if the recorder lost power, and it
cannot read every header from a pipe.
"""

import math
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

from eefstream.errors import InputError, check_input
from eefstream.formats.byte_reader import ByteReader
from eefstream.formats.pcm import SAMPLE_FORMATS, SampleFormat

SIGNATURE_BYTES = 12

# Inclusive ranges of the 32-bit data sizes that writers use for an unknown length.
_UNKNOWN_SIZE_RANGES = (0x7EFF0000, 0x7F000000), (0x7FFF0000, 0x80000000), (0xFFFF0000, 0xFFFFFFFF)
_MIN_UNKNOWN_64_BIT_SIZE = 2**62
_MAX_HEADER_BYTES = 2**26

_WAV_EXTENSIBLE_TAG = 0xFFFE
_WAV_ENCODINGS = {1: "s", 3: "f", 6: "alaw", 7: "mulaw"}
_AU_FORMATS = {1: "mulaw", 2: "s8", 3: "s16", 4: "s24", 5: "s32", 6: "f32", 7: "f64", 27: "alaw"}
_APPLE_ENCODINGS = {b"none": "s", b"twos": "s", b"sowt": "s", b"fl32": "f", b"fl64": "f"}
_APPLE_COMPANDED_FORMATS = {b"ulaw": "mulaw", b"alaw": "alaw"}
_CAF_FLOAT_FLAG, _CAF_LITTLE_ENDIAN_FLAG = 1, 2


@dataclass(frozen=True)
class PcmHeader:
    """The layout of the samples that follow a header."""

    container: str
    rate: float
    channel_count: int
    sample_format: SampleFormat | None
    """None for a compressed encoding."""
    data_bytes: int | None
    """The stated size of the samples, or None if it is unknown."""
    trailer_bytes: int = 0
    """The stated size of the chunks after the samples."""
    padding_bytes: int = 0
    """The alignment between the samples and those chunks."""


@dataclass(frozen=True)
class _ChunkLayout:
    header_format: str  # for `struct`: the id and the size
    data_id: bytes
    alignment: int
    size_includes_header: bool = False


@dataclass(frozen=True)
class _Chunks:
    contents: dict[bytes, bytes]  # by id
    data_size: int
    byte_count: int  # consumed, including the header of the data chunk


def _read_fields(reader: ByteReader, layout: str) -> tuple:  # type: ignore[type-arg]
    return struct.unpack(layout, reader.read_bytes(struct.calcsize(layout)))


def _read_content(reader: ByteReader, size: int, offset: int = 0) -> bytes:
    check_input(
        0 <= size <= _MAX_HEADER_BYTES - offset,
        f"its header is corrupt: a chunk states {size:,} bytes",
    )
    return reader.read_bytes(size)


def _read_chunks(reader: ByteReader, layout: _ChunkLayout) -> _Chunks:
    """Read up to the content of the data chunk."""
    contents, offset = dict[bytes, bytes](), 0
    header_bytes = struct.calcsize(layout.header_format)
    while True:
        chunk_id, size = _read_fields(reader, layout.header_format)
        offset += header_bytes
        if layout.size_includes_header:
            size -= header_bytes
        if chunk_id == layout.data_id:
            return _Chunks(contents, size, offset)
        content = _read_content(reader, size + -size % layout.alignment, offset)
        offset += len(content)
        if chunk_id in (b"fmt ", b"ds64", b"COMM", b"desc"):
            contents[chunk_id] = content


def _find_sample_format(name: str, byte_order: str) -> SampleFormat | None:
    suffix = "be" if byte_order == ">" else "le"
    return SAMPLE_FORMATS.get(name) or SAMPLE_FORMATS.get(name + suffix)


def _parse_32_bit_size(size: int) -> int | None:
    return None if any(low <= size <= high for low, high in _UNKNOWN_SIZE_RANGES) else size


def _parse_64_bit_size(size: int) -> int | None:
    return size if 0 <= size < _MIN_UNKNOWN_64_BIT_SIZE else None


def _parse_wav_format(chunk: bytes, byte_order: str) -> tuple[int, int, SampleFormat | None]:
    """Return the rate, channel count and sample format in the fmt `chunk`."""
    tag, channel_count, rate, frame_bytes = struct.unpack_from(byte_order + "HHI4xH2x", chunk)
    if tag == _WAV_EXTENSIBLE_TAG:
        (tag,) = struct.unpack_from(byte_order + "I", chunk, 24)
    check_input(
        channel_count and rate and frame_bytes,
        f"its header states {rate} Hz, {channel_count} channels and {frame_bytes} bytes per frame",
    )
    name = _WAV_ENCODINGS.get(tag, "")
    if name in ("s", "f"):
        name += f"{8 * frame_bytes / channel_count:g}"
    return rate, channel_count, _find_sample_format("u8" if name == "s8" else name, byte_order)


def _read_wav_header(reader: ByteReader) -> PcmHeader:
    byte_order = ">" if reader.read_bytes(4) == b"RIFX" else "<"
    riff_bytes, form_type = _read_fields(reader, byte_order + "I4s")
    check_input(form_type == b"WAVE", f"its RIFF type is {form_type!r}, expected WAVE")
    chunks = _read_chunks(reader, _ChunkLayout(byte_order + "4sI", b"data", alignment=2))
    size = _parse_32_bit_size(chunks.data_size)
    if b"ds64" in chunks.contents:
        riff_bytes, size = struct.unpack_from("<QQ", chunks.contents[b"ds64"])
    padding_bytes = (size or 0) % 2
    return PcmHeader(
        "WAV",
        *_parse_wav_format(chunks.contents[b"fmt "], byte_order),
        data_bytes=size,
        trailer_bytes=riff_bytes - 4 - chunks.byte_count - (size or 0) - padding_bytes,
        padding_bytes=padding_bytes,
    )


def _read_wave64_header(reader: ByteReader) -> PcmHeader:
    (file_bytes,) = _read_fields(reader, "<16xq16x")
    chunks = _read_chunks(reader, _ChunkLayout("<4s12xq", b"data", 8, size_includes_header=True))
    padding_bytes = -chunks.data_size % 8
    return PcmHeader(
        "W64",
        *_parse_wav_format(chunks.contents[b"fmt "], "<"),
        data_bytes=_parse_64_bit_size(chunks.data_size),
        trailer_bytes=file_bytes - 40 - chunks.byte_count - chunks.data_size - padding_bytes,
        padding_bytes=padding_bytes,
    )


def _read_aiff_header(reader: ByteReader) -> PcmHeader:
    form_bytes, form_type = _read_fields(reader, ">4xI4s")
    chunks = _read_chunks(reader, _ChunkLayout(">4sI", b"SSND", alignment=2))
    if (common := chunks.contents.get(b"COMM")) is None:  # it may follow the samples
        return PcmHeader("AIFF", 1, 1, sample_format=None, data_bytes=None)
    channel_count, bit_depth, exponent, mantissa = struct.unpack_from(">H4xHHQ", common)
    rate = math.ldexp(mantissa, min(exponent - 16383, 64) - 63)  # an 80-bit float
    encoding = common[18:22].lower() if form_type == b"AIFC" else b"none"
    name = _APPLE_COMPANDED_FORMATS.get(encoding, "")
    if encoding in _APPLE_ENCODINGS:
        name = f"{_APPLE_ENCODINGS[encoding]}{bit_depth + -bit_depth % 8}"
    (data_offset,) = _read_fields(reader, ">I4x")
    _read_content(reader, data_offset)
    padding_bytes = chunks.data_size % 2
    return PcmHeader(
        "AIFF",
        rate,
        channel_count,
        _find_sample_format(name, "<" if encoding == b"sowt" else ">"),
        data_bytes=_parse_32_bit_size(max(chunks.data_size - 8 - data_offset, 0)),
        trailer_bytes=form_bytes - 4 - chunks.byte_count - chunks.data_size - padding_bytes,
        padding_bytes=padding_bytes,
    )


def _read_caf_header(reader: ByteReader) -> PcmHeader:
    reader.read_bytes(8)
    chunks = _read_chunks(reader, _ChunkLayout(">4sq", b"data", alignment=1))
    reader.read_bytes(4)  # the edit count
    rate, encoding, flags, frame_bytes, channel_count, bit_depth = struct.unpack_from(
        ">d4sII4xII", chunks.contents[b"desc"]
    )
    name = _APPLE_COMPANDED_FORMATS.get(encoding, "")
    if encoding == b"lpcm" and 8 * frame_bytes == bit_depth * channel_count:
        name = f"{'f' if flags & _CAF_FLOAT_FLAG else 's'}{bit_depth}"
    sample_format = _find_sample_format(name, "<" if flags & _CAF_LITTLE_ENDIAN_FLAG else ">")
    size = _parse_64_bit_size(chunks.data_size - 4)
    padding_bytes = (size or 0) % 2  # libsndfile writes one, although CAF has no alignment
    return PcmHeader("CAF", rate, channel_count, sample_format, size, padding_bytes=padding_bytes)


def _read_au_header(reader: ByteReader) -> PcmHeader:
    data_offset, size, encoding, rate, channel_count = _read_fields(reader, ">4x5I")
    _read_content(reader, data_offset - 24)
    sample_format = _find_sample_format(_AU_FORMATS.get(encoding, ""), ">")
    return PcmHeader("AU", rate, channel_count, sample_format, _parse_32_bit_size(size))


_PARSER_BY_SIGNATURE: dict[bytes, Callable[[ByteReader], PcmHeader]] = {
    rb"RIFF|RIFX|RF64|BW64": _read_wav_header,
    rb"riff\x2e\x91\xcf\x11": _read_wave64_header,
    rb"FORM(?s:....)AIF[FC]": _read_aiff_header,
    rb"caff\0\x01": _read_caf_header,
    rb"\.snd\0": _read_au_header,
}


def has_pcm_signature(prefix: bytes) -> bool:
    """Return whether `prefix`, of `SIGNATURE_BYTES` bytes, starts one of these containers."""
    return any(re.match(signature, prefix) for signature in _PARSER_BY_SIGNATURE)


def read_header(reader: ByteReader) -> PcmHeader | None:
    """Advance `reader` to its first sample. If no header is next, consume nothing and return None.

    Raises `InputError` for an invalid header.
    """
    prefix = reader.peek_bytes(SIGNATURE_BYTES)
    for signature, parse_header in _PARSER_BY_SIGNATURE.items():
        if re.match(signature, prefix):
            try:
                header = parse_header(reader)
            except (struct.error, KeyError):
                raise InputError("its header is truncated") from None
            check_input(
                0 < header.rate < math.inf and 0 < header.channel_count < 2**16,
                f"its header states {header.rate:g} Hz and {header.channel_count} channels",
            )
            return header
    return None
