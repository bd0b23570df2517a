"""The interface of a detector."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from eefstream.arrays import Array
from eefstream.detectors.recovery import RecoveryTest
from eefstream.errors import InputError
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.framing.geometry import Band
from eefstream.models.base import Model
from eefstream.models.frames import ModelFrames
from eefstream.records import TimedEvent

TEST_RESULT = np.dtype(
    [
        ("statistic", "f8"),
        ("threshold", "f8"),  # `statistic` above it raises an alarm
        ("state", "i1"),  # a ChannelState: the model's, or WARMING or CLIPPED in place of OK
    ],
    align=True,
)


class DetectorConfig(NamedTuple):
    """The settings that every detector receives."""

    stream: str
    rate: float  # Hz
    window: int  # the suggested analysis length in samples
    band: Band
    false_alarms_per_hour: float  # over all channels
    model: Model  # for its frame geometry


class Detector(ABC):
    """Finds events in one stream. It reads the model's frames, and never writes them.

    A subclass takes its own `Tracker` keywords after `config`, and lists them in
    `option_defaults`.
    """

    option_defaults: ClassVar[dict[str, Any]] = {}
    uses_band: bool = False
    state_names: tuple[str, ...] = ()
    """The attributes that change from frame to frame."""
    history: int = 0
    """The number of samples before a model's window that `detect_events` reads."""
    lasting_length: int = 0
    """The number of samples from which an event is lasting, and so ends with a `clear`."""

    def __init__(self, config: DetectorConfig) -> None:
        self.config = config

    @abstractmethod
    def allocate_state(self, channel_count: int) -> None:
        """Prepare for `channel_count` channels. This is called once, before the first frame."""

    @abstractmethod
    def detect_events(
        self, buffer: FrameBuffer, frames: ModelFrames, results: Array
    ) -> list[TimedEvent]:
        """Test the samples that `buffer` has just received, and return the new events.

        `frames` are the model's for the windows that they complete, of which there may be none.
        `results`, of shape (frames, channels) and dtype TEST_RESULT, must be filled.
        """

    @abstractmethod
    def close_events(self, buffer: FrameBuffer, end_index: int) -> list[TimedEvent]:
        """End the events that are open where the input ends, at sample `end_index`."""

    def take_recovery_tests(self, event_id: int) -> list[RecoveryTest]:
        """Return a test for each channel of the lasting detection `event_id`, and forget them.

        Without any, its alarm stays on until it is accepted.
        """
        return []

    def accept_open_events(self) -> None:  # noqa: B027 (optional)
        """Make the current state normal, if a fixed reference would keep its event open."""

    def export_background(self) -> Any:
        """Return the `Background` that has been learned."""
        raise InputError("there is no background: only the default detector learns one")
