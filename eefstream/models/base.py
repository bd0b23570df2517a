"""The interface of a model."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.framing.geometry import Band, resolve_hop, resolve_window
from eefstream.models.frames import ModelFrames
from eefstream.records import TimedEvent


class ModelConfig(NamedTuple):
    """The settings that every model receives. Lengths are as the user gave them."""

    stream: str
    rate: float  # Hz
    window: int | str | None
    hop: int | str | None
    max_order: int | None
    band: Band
    coefficients: bool  # whether the user asked for outputs that cost extra time


class Model(ABC):
    """Selects an order for each frame of one stream.

    A subclass takes its own `Tracker` keywords after `config`, lists them in `option_defaults`,
    validates them, and sets `max_order`.
    """

    option_defaults: ClassVar[dict[str, Any]] = {}
    uses_band: ClassVar[bool] = False
    tests_white_noise: ClassVar[bool] = False
    """Whether the statistic is the largest EEF of AR orders against white noise."""
    window_scale: ClassVar[float] = 1.0
    """The default window, as a multiple of that of the AR model."""
    is_order_steady: ClassVar[bool] = False
    """Whether the order has its own hysteresis, so that every lasting step is a change."""
    state_names: tuple[str, ...] = ()
    """The attributes that change from frame to frame."""

    max_order: int
    white_noise_order: int
    """The highest order that the white-noise threshold allows for, if `tests_white_noise`."""
    history: int = 0
    """The number of samples before a window that `fit_frames` reads."""
    auxiliary_column: int | None = None
    """An input column that is not tracked. It is the last row of the frame buffer."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.window = resolve_window(
            config.rate, config.window, config.max_order, self.window_scale
        )
        self.hop = resolve_hop(config.rate, config.hop, self.window)
        self.effective_length = self.window
        """The number of samples that a fit rests on."""
        self.detector_window = resolve_window(config.rate, config.window)
        """The window in samples that suits a detector beside this model."""

    @classmethod
    def choose_example_rate(cls, options: dict[str, Any], window: int) -> float:
        """Return a rate in Hz at which the keywords `options` are valid for `window` samples."""
        return 100.0

    @classmethod
    def adapt_warm_up_options(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Return keywords that run the same kernels as `options`, and suit a short window."""
        return options

    def allocate_state(self, channel_count: int) -> None:  # noqa: B027 (optional)
        """Prepare for `channel_count` channels. This is called once, before the first frame."""

    def allocate_frames(self, frame_count: int, channel_count: int) -> ModelFrames:
        """Return uninitialised arrays for the result of `frame_count` frames."""
        return ModelFrames(frame_count, channel_count, self.max_order)

    @abstractmethod
    def fit_frames(
        self, buffer: FrameBuffer, frames: ModelFrames, events: list[TimedEvent]
    ) -> None:
        """Fit the next `len(frames)` windows of `buffer` into `frames`, and append to `events`."""

    def close_events(self, index: int) -> list[TimedEvent]:
        """Return the last records of what is still open when the input ends at sample `index`."""
        return []
