"""Decoding of raw PCM from pipes, WAV files and messages. Full scale is 1."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from eefstream.arrays import Array
from eefstream.errors import InputError, check_input


@dataclass(frozen=True, slots=True)
class SampleFormat:
    """One of ffmpeg's raw formats: its `name`, `width` in bytes and NumPy-style `dtype`."""

    name: str
    width: int
    dtype: str


_TYPE_CODES = {
    "s16": "i2",
    "s24": "i3",
    "s32": "i4",
    "s64": "i8",
    "u16": "u2",
    "f32": "f4",
    "f64": "f8",
}
SAMPLE_FORMATS = {
    name + suffix: SampleFormat(name + suffix, int(type_code[1]), byte_order + type_code)
    for name, type_code in _TYPE_CODES.items()
    for suffix, byte_order in (("le", "<"), ("be", ">"))
}
SAMPLE_FORMATS |= {"s8": SampleFormat("s8", 1, "|i1")}
SAMPLE_FORMATS |= {name: SampleFormat(name, 1, "|u1") for name in ("u8", "mulaw", "alaw")}
_COMPANDED_SUBTYPES = {"mulaw": "ULAW", "alaw": "ALAW"}


def get_sample_format(name: str) -> SampleFormat:
    """Return the sample format that ffmpeg or arecord calls `name`."""
    key = name.lower().replace("24_3", "24").replace("float64", "f64").replace("float", "f32")
    check_input(
        name.lower() != "s24_le",
        "format S24_LE pads each sample to 4 bytes: record as S24_3LE or S32_LE",
    )
    try:
        return SAMPLE_FORMATS[key.replace("_", "")]
    except KeyError:
        raise InputError(
            f"unknown format {name!r}: choose from {', '.join(SAMPLE_FORMATS)}"
        ) from None


@cache
def _build_companding_table(subtype: str) -> Array:
    from eefstream.formats.libsndfile import decode_companded

    return decode_companded(bytes(range(256)), subtype)


def decode_samples(
    data: bytes | memoryview, sample_format: SampleFormat, channel_count: int
) -> Array:
    """Return the interleaved `data` in `sample_format` as an array (n, `channel_count`).

    The result is float32, or float64 where float32 would round.
    """
    width, dtype = sample_format.width, sample_format.dtype
    byte_order, kind = dtype[0], dtype[1]
    if len(data) % (width * channel_count):
        raise InputError(
            f"its length of {len(data)} bytes is not a multiple of the frame size, "
            f"{channel_count} x {sample_format.name}"
        )
    if width == 3:
        # Read 4 bytes at a stride of 3; the shift or mask drops the next sample's byte.
        words = np.ndarray(len(data) // 3, byte_order + "i4", bytes(data) + b"\0", strides=3)
        aligned = words << 8 if byte_order == "<" else words & -256
        return np.multiply(aligned, 2.0**-31, dtype=np.float32).reshape(-1, channel_count)
    codes = np.frombuffer(data, dtype).reshape(-1, channel_count)
    if kind == "f":
        return codes.astype(dtype[1:])
    if subtype := _COMPANDED_SUBTYPES.get(sample_format.name):
        return _build_companding_table(subtype)[codes]
    float_type = np.float32 if width < 4 else np.float64
    scaled = np.multiply(codes, 2.0 ** (1 - 8 * width), dtype=float_type)
    return scaled - 1 if kind == "u" else scaled
