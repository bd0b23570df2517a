"""Every state of a channel and of a stream. Records carry their labels."""

from collections.abc import Collection
from enum import IntEnum, StrEnum


class ChannelState(IntEnum):
    """The state of one channel in one frame. Kernels store the integer value."""

    OK = 0
    FLAT = 1  # the samples are constant
    GAP = 2  # samples are missing or not finite
    WARMING = 3  # the detector has no background yet
    CLIPPED = 4

    @property
    def label(self) -> str:
        """The name in records."""
        return self.name.lower()


class ConnectionState(StrEnum):
    """Why a stream delivers no samples."""

    CONNECTED = "connected"  # a topic filter that has no topics yet
    STALLED = "stalled"
    DISCONNECTED = "disconnected"
    OFFLINE = "offline"  # the tracker that published the stream has stopped
    ENDED = "ended"


CHANNEL_STATE_BY_LABEL = {state.label: state for state in ChannelState}

_WORST_FIRST = (
    ConnectionState.DISCONNECTED.value,
    ConnectionState.STALLED.value,
    ChannelState.CLIPPED.label,
    ChannelState.FLAT.label,
    ChannelState.WARMING.label,
    ChannelState.OK.label,
)


def get_worst_state(labels: Collection[str]) -> str:
    """Return the label that represents several channels, whose state labels are `labels`."""
    return next((label for label in _WORST_FIRST if label in labels), ChannelState.WARMING.label)
