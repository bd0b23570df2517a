"""Derives `status` records from the state of each frame."""

import numpy as np

from eefstream.arrays import Array
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.kernels.jit import compile_kernel
from eefstream.records import Status, TimedEvent
from eefstream.states import ChannelState

_NO_STATE = -1


@compile_kernel
def _has_other_state(results: Array, states: Array) -> bool:
    for frame in range(len(results)):
        for channel in range(len(states)):
            if results[frame, channel].state != states[channel]:
                return True
    return False


def _count_states(codes: Array) -> Array:
    return np.bincount(codes.ravel(), minlength=len(ChannelState))


class StateMonitor:
    """Holds the latest state of each channel of `stream`, at `rate` Hz. A gap is not a state."""

    state_names = ("_states", "_frame_counts", "_steady_count")

    def __init__(self, stream: str, rate: float, channel_count: int) -> None:
        self._stream, self._rate = stream, rate
        self._states = np.full(channel_count, _NO_STATE, np.int8)
        self._frame_counts = np.zeros(len(ChannelState), np.int64)
        self._steady_count = 0  # frames in `_states` that `_frame_counts` does not include

    @property
    def labels(self) -> list[str]:
        """The latest state of each channel."""
        codes = np.where(self._states == _NO_STATE, ChannelState.WARMING, self._states)
        return [ChannelState(code).label for code in codes.tolist()]

    def count_frames(self) -> Array:
        """Return the number of frames in each `ChannelState`, summed over the channels."""
        if not self._steady_count:
            return self._frame_counts
        return self._frame_counts + self._steady_count * _count_states(self._states)

    def accept_if_steady(self, results: Array) -> bool:
        """Count `results` (frames, channels) and return True if `state` has no change or gap."""
        if _has_other_state(results, self._states):
            return False
        self._steady_count += len(results)
        return True

    def find_changes(self, buffer: FrameBuffer, results: Array) -> list[TimedEvent]:
        """Return the changes of the `state` field of `results`, the next frames of `buffer`."""
        self._frame_counts = self.count_frames() + _count_states(results["state"])
        self._steady_count = 0
        codes = np.vstack([self._states, results["state"]])
        rows = np.where(codes == ChannelState.GAP, 0, np.arange(len(codes))[:, None])
        codes = np.take_along_axis(codes, np.maximum.accumulate(rows), axis=0)
        self._states[:] = codes[-1]
        events = []
        for frame, channel in np.argwhere(codes[1:] != codes[:-1]).tolist():
            index = buffer.next_end_index + frame * buffer.hop
            label = ChannelState(codes[frame + 1, channel]).label
            status = Status(index / self._rate, label, stream=self._stream, channel=channel)
            events.append(TimedEvent(index, status))
        return events
