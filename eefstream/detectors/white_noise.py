"""The paper's detector: the largest EEF of the AR orders, against white noise."""

from eefstream.arrays import Floats
from eefstream.detectors.base import DetectorConfig
from eefstream.detectors.frame_detector import FrameDetector
from eefstream.errors import check_input
from eefstream.framing.frame_buffer import FrameBuffer
from eefstream.models.frames import ModelFrames
from eefstream.theory.thresholds import MIN_PFA, compute_white_noise_threshold

_MAX_PFA = 0.05


class WhiteNoiseDetector(FrameDetector):
    """Raises an event wherever the signal is not white."""

    kind = "shape"

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__(config)
        check_input(config.model.tests_white_noise, "the white-noise test needs the AR model")

    def allocate_state(self, channel_count: int) -> None:
        """Set the threshold, so that `channel_count` channels share the false alarms."""
        super().allocate_state(channel_count)
        config, model = self.config, self.config.model
        pfa = config.false_alarms_per_hour * model.hop / (3600 * config.rate * channel_count)
        self.threshold = compute_white_noise_threshold(
            min(max(pfa, MIN_PFA), _MAX_PFA), model.white_noise_order, model.effective_length
        )

    def compute_statistics(self, buffer: FrameBuffer, frames: ModelFrames) -> Floats:
        """Return the model's own statistic for `frames`."""
        return frames.scalars["statistic"]
