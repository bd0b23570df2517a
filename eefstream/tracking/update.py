"""What a tracker returns for each push."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel
from eefstream.models.frames import FramesView, ModelFrames
from eefstream.records import Event, TimedEvent
from eefstream.states import ChannelState

_STATE_LABELS = np.array([state.label for state in ChannelState])


class FrameTiming(NamedTuple):
    """What converts a frame number to a time."""

    rate: float  # Hz
    window: int  # samples
    hop: int  # samples


@compile_kernel
def _update_peak_scores(results: Array, peaks: Floats) -> None:
    for frame in range(len(results)):
        for channel in range(len(peaks)):
            result = results[frame, channel]
            if result.threshold > 0 and result.statistic > result.threshold * peaks[channel]:
                peaks[channel] = result.statistic / result.threshold


class Update(FramesView):
    """Arrays over the frames that a push completed, and the events that it raised.

    Arrays are (frames,) for samples pushed as (n,), and (frames, channels) otherwise. The arrays
    that `columns` names are attributes too.
    """

    def __init__(
        self,
        frames: ModelFrames,
        test_results: Array,
        frame_numbers: range | Array,
        timing: FrameTiming,
        selector: tuple[Any, ...],
        timed_events: list[TimedEvent],
    ) -> None:
        super().__init__(frames, selector)
        # The detector's `statistic`, `threshold` and `state`; without a detector, the model's.
        self._test_results = test_results
        self._frame_numbers, self._timing = frame_numbers, timing
        self._timed_events = timed_events
        self.events: list[Event] = [event for _, event in timed_events] if timed_events else []

    def __len__(self) -> int:
        return len(self._frame_numbers)

    def __bool__(self) -> bool:
        return bool(len(self) or self.events)

    def __getattr__(self, name: str) -> Floats:
        if name.startswith("_") or not hasattr(self._frames, name):
            raise AttributeError(f"an update of this model has no attribute {name!r}")
        return getattr(self._frames, name)[self._selector]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.columns]

    def __repr__(self) -> str:
        return f"Update({len(self)} frames, {len(self.events)} events)"

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the model's own arrays."""
        return self._frames.columns

    @property
    def order_unit(self) -> str | None:
        """What the model order counts, if it is not lags."""
        return self._frames.order_unit

    @property
    def rate(self) -> float:
        """The sample rate in Hz."""
        return self._timing.rate

    @property
    def window(self) -> int:
        """The number of samples in a window."""
        return self._timing.window

    @property
    def hop(self) -> int:
        """The number of samples from one frame to the next."""
        return self._timing.hop

    @cached_property
    def t(self) -> Floats:
        """The end of each window, in seconds from the first sample."""
        numbers = self._frame_numbers
        if isinstance(numbers, range):
            numbers = np.arange(numbers.start, numbers.stop)
        return (numbers * self.hop + self.window) / self.rate

    @property
    def ceiling(self) -> Array:
        """The highest order that was fitted in each frame; `max_order` if that was given."""
        return self._frames.ceilings

    @property
    def event_times(self) -> list[float]:
        """The time in seconds at which each of `events` was raised, on the same scale as `t`."""
        return [index / self.rate for index, _ in self._timed_events]

    @property
    def statistic(self) -> Floats:
        """The detector's statistic; with `detect=False`, that of the test against order 0."""
        return self._test_results["statistic"][self._selector]

    @property
    def threshold(self) -> Floats:
        """The threshold that `statistic` is compared with."""
        return self._test_results["threshold"][self._selector]

    @property
    def state(self) -> Array:
        """Each frame's state: warming, ok, flat, clipped, or gap if only other channels arrived."""
        return _STATE_LABELS[self.state_codes]

    @property
    def state_codes(self) -> Array:
        """Each frame's `ChannelState` value."""
        return self._test_results["state"][self._selector]

    def copy_last_frame(self) -> Self:
        """Return a copy of the last frame alone, without events."""
        rows = np.arange(max(len(self) - 1, 0), len(self))
        frames, results = self._frames.select_frames(rows), self._test_results[rows]
        numbers = self._frame_numbers[-1:]
        return type(self)(frames, results, numbers, self._timing, self._selector, [])

    def concatenate_update(self, later: Self) -> Self:
        """Return the frames and events of this update, followed by those of `later`."""
        frames, results, numbers = later._frames, later._test_results, later._frame_numbers
        if len(self):
            frames = self._frames.concatenate_frames(frames)
            results = np.concatenate([self._test_results, results], dtype=results.dtype)
            numbers = np.array([*self._frame_numbers, *numbers])
        events = self._timed_events + later._timed_events
        return type(self)(frames, results, numbers, self._timing, self._selector, events)

    def update_peak_scores(self, peaks: Floats) -> None:
        """Raise `peaks` (channels,) to the highest `statistic` / `threshold` of these frames."""
        _update_peak_scores(self._test_results, peaks)
