"""The decoded form of a payload that contains samples."""

from dataclasses import dataclass
from typing import Any

from eefstream.arrays import Array

MIN_RATE = 1e-9  # Hz, exclusive
UNIX_TIME_RANGE = (1e9, 1e10)  # seconds: 2001 to 2286


@dataclass(slots=True)
class SampleMessage:
    """The samples of one payload, shaped (n, channels), and the metadata that it provides."""

    samples: Array
    description: str = ""
    """The encoding, for `eefstream inspect`."""
    rate: float | None = None
    index: int | None = None
    """The sender's index of the first sample."""
    start_time: float | None = None
    """The Unix time of the first sample."""
    names: tuple[str, ...] = ()
    session_id: int | None = None
    """A random number that changes each time the sender starts."""
    is_last: bool = False
    timestamps: list[float] | None = None
    """The Unix time of each row, if there are several and each has its own."""
    series: str = ""
    """The sensor that the samples are from, in a layout that can mix several on one topic."""
    is_row: bool = False
    """Whether the payload is a list of rows, so that it may hold several series."""
    document: dict[str, Any] | None = None
    """The decoded object. Units and exclusions are read from it once for each stream."""
    field_paths: tuple[str, ...] = ()
    """The fields of `document` that `samples` are from; "" is the field with the data role."""
    skipped_row_error: str = ""
    """The reason why some rows of the payload were omitted, if any were."""

    @property
    def has_row_times(self) -> bool:
        """Whether each row has its own time: a timestamp, or the arrival of a single reading."""
        return len(self.samples) == 1 or self.timestamps is not None
