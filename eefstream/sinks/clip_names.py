"""Names a detection's clip. The record is written before the clip's last samples arrive."""

import re
import zlib
from dataclasses import replace
from functools import update_wrapper
from typing import TypeGuard

import msgspec

from eefstream.records import AnyRecord, Detection
from eefstream.streams import Output, OutputBatches, Sink

_MAX_STREAM_NAME_LENGTH = 50
# The first release wrote no checksum.
_CLIP_NAME_PATTERN = re.compile(
    r"([\w-]+_)?(\d{8}T\d{6}\.\d{3}Z|-?\d{5,}\.\d{3}s)_([0-9a-f]{8}_)?[a-z_]+(-\d+)?\.wav"
)


def build_clip_name(detection: Detection) -> str:
    """Return the file name of the clip of `detection`.

    A checksum of the measurements separates recordings that have the same name and event time.
    """
    stream = re.sub(r"[^\w-]+", "_", detection.stream).strip("_-")[-_MAX_STREAM_NAME_LENGTH:]
    if detection.time:
        timestamp = re.sub(r"[-:]", "", detection.time[:23]) + "Z"  # to the millisecond
    else:
        timestamp = f"{detection.start:010.3f}s"
    measurements = msgspec.structs.replace(detection, id=0, file=None, clip=None)
    checksum = zlib.crc32(msgspec.json.encode(measurements))
    return f"{stream}_{timestamp}_{checksum:08x}_{detection.kind}.wav".lstrip("_-")


def is_clip_name(name: str) -> bool:
    """Return whether the file `name` has the form of `build_clip_name`, or of a numbered copy."""
    return bool(_CLIP_NAME_PATTERN.fullmatch(name))


def has_clip(event: AnyRecord) -> TypeGuard[Detection]:
    """Return whether `event` is a detection with samples, which an absence does not have."""
    return isinstance(event, Detection) and event.kind != "absent"


def _set_event_clip(event: AnyRecord) -> AnyRecord:
    if has_clip(event):
        return msgspec.structs.replace(event, clip=build_clip_name(event))
    return event


def set_output_clips(output: Output) -> Output:
    """Return `output` with `clip` set in each detection."""
    if not output.events:
        return output
    return replace(output, events=[_set_event_clip(event) for event in output.events])


def add_clip_names(sink: Sink) -> Sink:
    """Return a sink that passes its outputs to `sink`, with `clip` set in each detection."""

    async def annotate_batches(batches: OutputBatches) -> OutputBatches:
        async for batch in batches:
            yield [set_output_clips(output) for output in batch]

    # `inspect.unwrap` gives the metrics access to the counters of `sink`.
    return update_wrapper(lambda batches: sink(annotate_batches(batches)), sink, updated=())
