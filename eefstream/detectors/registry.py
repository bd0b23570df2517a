"""The detectors that `Tracker(detector=...)` can name."""

from eefstream.detectors.base import Detector
from eefstream.registry import Registry

DETECTORS = Registry[type[Detector]](
    "detector",
    {
        "glrt": "eefstream.detectors.glrt.multi_state_detector:MultiStateDetector",
        "white": "eefstream.detectors.white_noise:WhiteNoiseDetector",
    },
)
