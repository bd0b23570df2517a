"""Frame records, built from an update's columns only for the sinks that write them."""

import heapq
import math
from collections.abc import Iterable, Iterator
from itertools import repeat
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.records import AnyRecord, Frame, Record
from eefstream.streams import Output, format_iso_time
from eefstream.tracking.update import Update

# The positional fields of `Frame` after `t`. Each is filled from the update's array of that name.
_FRAME_FIELDS = [
    field
    for field in msgspec.structs.fields(Frame)
    if field.name not in ("t", *Record.__struct_fields__)
]
_COMMON_COLUMNS = ("order", "state", "statistic", "threshold", "at_ceiling", "exact")
_DEFAULT_DECIMALS = 3


def _round_column(name: str, column: Floats, rate: float) -> Floats:
    """Round `column` to a precision that suits its unit, which keeps the lines short."""
    if name.endswith("_hz"):
        return column.round(max(0, 5 - math.ceil(math.log10(rate))) + 1)
    if name == "shaft_orders":  # as they were given, so that they can be looked up
        return column
    if name == "amplitudes":  # these have the signal's scale, so keep five significant digits
        scale = 10.0 ** (4 - np.floor(np.log10(np.maximum(column, 1e-200))))
        return np.round(column * scale) / scale
    return column.round(_DEFAULT_DECIMALS)


def _list_field_values(update: Update, field: msgspec.structs.FieldInfo) -> Iterable[Any]:
    """Return the value of `field` for each frame and channel, with channels varying fastest."""
    if field.name not in _COMMON_COLUMNS and field.name not in update.columns:
        # A required field that a model can omit is a list.
        return repeat([] if field.required else field.default, update.order.size)
    column: Array = getattr(update, field.name)
    if column.dtype.kind == "f":
        column = _round_column(field.name, column, update.rate)
    if column.ndim == 3:
        rows = column.reshape(update.order.size, column.shape[2]).tolist()
        return [[value for value in row if value == value] for row in rows]  # without NaN padding
    values: list[Any] = column.ravel().tolist()
    if field.default is None:
        return [value if value == value else None for value in values]
    return values


def build_frame_records(output: Output) -> Iterator[Frame]:
    """Yield a record for each frame and channel of `output`, with the source's channel numbers.

    A name in `output.update.columns` is written if `Frame` has a field of that name.
    """
    update, block = output.update, output.block
    if update is None or block is None or not len(update):
        return
    channel_numbers = [block.get_channel_number(column) for column in range(update.order.shape[1])]
    rows = zip(*(_list_field_values(update, field) for field in _FRAME_FIELDS), strict=True)
    for t in update.t.tolist():
        time = format_iso_time(block.epoch, t)
        for channel, row in zip(channel_numbers, rows, strict=False):
            yield Frame(t, *row, stream=output.stream, channel=channel, time=time)


def build_records(output: Output, include_frames: bool) -> Iterable[AnyRecord]:
    """Return the events of `output`. With `include_frames`, each follows the frame it is from."""
    if not include_frames or output.update is None:
        return output.events
    frames = build_frame_records(output)
    if not output.events:
        return frames
    # A record's own `t` can precede the frame that raised it, and the block that holds that frame.
    timed_events = zip(output.update.event_times, output.events, strict=True)
    timed_frames = ((frame.t, frame) for frame in frames)
    timed_records: Iterable[tuple[float, AnyRecord]] = heapq.merge(
        timed_frames, timed_events, key=itemgetter(0)
    )
    return (record for _, record in timed_records)
