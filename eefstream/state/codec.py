"""The stored form of a checkpoint: a header with a version and a checksum, then MessagePack.

Objects and structured arrays are stored by field name, so that fields can be added and removed.
"""

import ast
import dataclasses
import pkgutil
import struct
import zlib
from functools import cache, lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from eefstream.arrays import Array, allocate_aligned_zeros

CHECKPOINT_VERSION = 1

_MAGIC = b"EEFC"
_HEADER = struct.Struct("<4sII")  # magic, version, CRC-32 of the rest
_ROW_BYTES = 64  # rows of zeros are omitted, which is several times faster than compression
# The only classes that a checkpoint can contain. The keys are stored: never change one.
_CLASS_PATHS = {
    "active_alarm": "eefstream.tracking.alarms.registry:_ActiveAlarm",
    "alarm": "eefstream.records:Alarm",
    "block": "eefstream.streams:Block",
    "channel_event": "eefstream.detectors.channel_event:ChannelEvent",
    "detection": "eefstream.records:Detection",
    "excursion": "eefstream.tracking.alarms.limits:_Excursion",
    "recovery": "eefstream.tracking.alarms.registry:_Recovery",
    "recovery_test": "eefstream.detectors.recovery:RecoveryTest",
    "segment": "eefstream.detectors.glrt.segments:Segment",
    "state_candidate": "eefstream.detectors.glrt.state_learner:_Candidate",
    "state_moments": "eefstream.detectors.glrt.state_learner:_Moments",
    "stream": "eefstream.state.resumption:StreamCheckpoint",
    "stream_event": "eefstream.detectors.event_merger:_StreamEvent",
    "timed_event": "eefstream.records:TimedEvent",
}


class CheckpointError(ValueError):
    """A checkpoint cannot be decoded. The message is the reason."""


def encode_checkpoint(value: Any) -> bytes:
    """Return the stored form of `value`. Raise `TypeError` if it contains an unsupported type."""
    body = msgspec.msgpack.encode(_pack_value(value))
    return _HEADER.pack(_MAGIC, CHECKPOINT_VERSION, zlib.crc32(body)) + body


def decode_checkpoint(data: bytes) -> Any:
    """Return the value that `data` stores, in which each `Stateful` object is a dict."""
    if not isinstance(data, bytes) or len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise CheckpointError("its header is invalid")
    _, version, checksum = _HEADER.unpack_from(data)
    body = memoryview(data)[_HEADER.size :]
    if version > CHECKPOINT_VERSION:
        raise CheckpointError(f"it has version {version}, above {CHECKPOINT_VERSION}")
    if zlib.crc32(body) != checksum:
        raise CheckpointError("its checksum is wrong")
    try:
        return _unpack_value(msgspec.msgpack.decode(body))
    except (ValueError, TypeError, LookupError, SyntaxError) as error:
        raise CheckpointError(f"its content is invalid: {error}") from None


@cache
def _load_classes() -> dict[str, Any]:
    return {tag: pkgutil.resolve_name(path) for tag, path in _CLASS_PATHS.items()}


@cache
def _describe_class(value_type: type) -> tuple[str, tuple[str, ...]]:
    """Return the tag and the field names of `value_type`."""
    tags = [tag for tag, known_type in _load_classes().items() if known_type is value_type]
    if not tags:
        raise TypeError(f"a checkpoint cannot store a {value_type.__name__}")
    if dataclasses.is_dataclass(value_type):
        return tags[0], tuple(field.name for field in dataclasses.fields(value_type))
    if issubclass(value_type, msgspec.Struct):
        return tags[0], value_type.__struct_fields__
    return tags[0], tuple(value_type.__annotations__)  # a NamedTuple


def _pack_value(value: Any) -> Any:
    """Return a scalar, or the pair of a tag and the content."""
    if isinstance(value, np.generic) and not value.dtype.names:
        return value.item()
    if value is None or isinstance(value, int | float | str | bytes):
        return value
    if isinstance(value, np.ndarray):
        return "array", _pack_array(value)
    if type(value) in (list, tuple):
        return type(value).__name__, [_pack_value(item) for item in value]
    if isinstance(value, dict):
        return "dict", [(_pack_value(key), _pack_value(item)) for key, item in value.items()]
    if hasattr(value, "state_names"):
        return _pack_value({name: getattr(value, name) for name in value.state_names})
    tag, names = _describe_class(value.__class__)
    return tag, {name: _pack_value(getattr(value, name)) for name in names}


def _unpack_value(packed: Any) -> Any:
    if not isinstance(packed, list):
        return packed
    tag, content = packed
    if tag == "array":
        return _unpack_array(*content)
    if tag in ("list", "tuple"):
        items = [_unpack_value(item) for item in content]
        return items if tag == "list" else tuple(items)
    if tag == "dict":
        return {_unpack_value(key): _unpack_value(item) for key, item in content}
    value_type = _load_classes().get(tag)
    if value_type is None:  # of an attribute that this release does not have
        return None
    names = content.keys() & _describe_class(value_type)[1]
    return value_type(**{name: _unpack_value(content[name]) for name in names})


@lru_cache(maxsize=64)
def _format_dtype(dtype: np.dtype[Any]) -> str:
    if dtype.hasobject:
        raise TypeError("a checkpoint cannot store an array of objects")
    return repr(dtype_to_descr(dtype))


@lru_cache(maxsize=64)
def _parse_dtype(text: str) -> np.dtype[Any]:
    dtype = descr_to_dtype(ast.literal_eval(text))
    aligned = _mark_aligned(dtype)
    return aligned if aligned == dtype else dtype


def _mark_aligned(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A description loses the flag `align`, without which Numba would compile a kernel again."""
    if dtype.subdtype:
        return np.dtype((_mark_aligned(dtype.base), dtype.shape))
    if dtype.names is None:
        return dtype
    return np.dtype([(name, _mark_aligned(dtype[name])) for name in dtype.names], align=True)


def _pack_array(array: Array) -> tuple[Any, ...]:
    dtype_text = _format_dtype(array.dtype)
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    split = len(content) - len(content) % _ROW_BYTES
    rows = content[:split].reshape(-1, _ROW_BYTES)
    # The 8 flags of a row's words are read as one word, which avoids a reduction over an axis.
    is_stored = (rows.view(np.uint64) != 0).view(np.uint64).ravel() != 0
    stored = rows.compress(is_stored, axis=0).tobytes() + content[split:].tobytes()
    return dtype_text, array.shape, np.packbits(is_stored).tobytes(), stored


def _unpack_array(dtype_text: str, shape: list[int], bitmap: bytes, stored: bytes) -> Array:
    array = allocate_aligned_zeros(*shape, dtype=_parse_dtype(dtype_text))
    content, values = array.reshape(-1).view(np.uint8), np.frombuffer(stored, np.uint8)
    row_count = len(content) // _ROW_BYTES
    is_stored = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=row_count).astype(bool)
    split = _ROW_BYTES * np.count_nonzero(is_stored)
    rows = content[: row_count * _ROW_BYTES].reshape(-1, _ROW_BYTES)
    rows[is_stored] = values[:split].reshape(-1, _ROW_BYTES)
    content[row_count * _ROW_BYTES :] = values[split:]
    return array
