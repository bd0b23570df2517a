"""The binary frame: samples with their rate, index and time. docs/live.md gives the layout."""

import math
import struct
from typing import NamedTuple

import numpy as np

from eefstream.arrays import Array
from eefstream.errors import check_input
from eefstream.formats.pcm import SAMPLE_FORMATS, decode_samples
from eefstream.mqtt.message import SampleMessage

FRAME_MAGIC, FRAME_VERSION = b"EEFS", 1

_HEADER_STRUCT = struct.Struct("<4sBBHIIdQd")
_FORMAT_NAMES = ("s16le", "f32le", "f64le", "s32le", "s24le")  # indexed by format_code
_LAST_FRAME_FLAG = 1


class _Header(NamedTuple):
    magic: bytes
    version: int
    format_code: int
    channel_count: int
    flags: int
    session_id: int
    rate: float | None
    first_index: int | None
    start_time: float  # NaN if unknown


def encode_frame(message: SampleMessage) -> bytes:
    """Return `message`, which must have a rate and an index, in the smallest lossless format."""
    format_name, samples = _convert_to_smallest_format(message.samples)
    header = _Header(
        magic=FRAME_MAGIC,
        version=FRAME_VERSION,
        format_code=_FORMAT_NAMES.index(format_name),
        channel_count=samples.shape[1],
        flags=_LAST_FRAME_FLAG if message.is_last else 0,
        session_id=message.session_id or 0,
        rate=message.rate,
        first_index=message.index,
        start_time=math.nan if message.start_time is None else message.start_time,
    )
    return _HEADER_STRUCT.pack(*header) + samples.tobytes()


def _convert_to_smallest_format(samples: Array) -> tuple[str, Array]:
    """Return the name of the smallest format that is exact for `samples`, and them in it."""
    with np.errstate(invalid="ignore", over="ignore"):
        as_int16 = (samples * 32768.0).astype("<i2")
        if np.array_equal(as_int16 / 32768.0, samples):
            return "s16le", as_int16
        as_float32 = samples.astype("<f4")
        if np.array_equal(as_float32, samples, equal_nan=True):
            return "f32le", as_float32
    return "f64le", samples.astype("<f8")


def decode_frame(payload: bytes) -> SampleMessage:
    """Return the message in `payload`, or raise `InputError` if the frame is invalid."""
    header_size = _HEADER_STRUCT.size
    check_input(
        len(payload) >= header_size,
        f"truncated frame: expected at least {header_size} bytes, got {len(payload)}",
    )
    header = _Header._make(_HEADER_STRUCT.unpack_from(payload))
    check_input(
        header.version == FRAME_VERSION,
        f"frame version must be {FRAME_VERSION}, got {header.version}: upgrade eefstream",
    )
    check_input(
        header.format_code < len(_FORMAT_NAMES) and header.channel_count,
        f"invalid frame header, got format {header.format_code}, {header.channel_count} channels",
    )
    sample_format = SAMPLE_FORMATS[_FORMAT_NAMES[header.format_code]]
    return SampleMessage(
        decode_samples(memoryview(payload)[header_size:], sample_format, header.channel_count),
        description="eefstream frames",
        rate=header.rate,
        index=header.first_index,
        start_time=None if math.isnan(header.start_time) else header.start_time,
        session_id=header.session_id,
        is_last=bool(header.flags & _LAST_FRAME_FLAG),
    )
