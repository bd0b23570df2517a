"""The speed channel at the envelope's rate."""

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.models.harmonics.tachometer import compute_pulse_angles

_WINDOW_SECONDS = 0.25
_HISTORY_WINDOWS = 7  # so that one pulse per revolution suffices from about 100 rpm
_MIN_WINDOW = 16


class PulseCounter:
    """Converts one run of tachometer pulses to rpm, because they do not survive decimation.

    The run is at `rate` Hz and begins at the index `start`. Outputs are at each multiple of
    `factor`, and are 0 where the pulses are too few or irregular.
    """

    def __init__(self, pulses_per_revolution: float, rate: float, factor: int, start: int) -> None:
        self._pulses, self._rate, self._factor = pulses_per_revolution, rate, factor
        self._window = max(round(_WINDOW_SECONDS * rate), _MIN_WINDOW)
        self._samples, self._index, self._pending_count = np.empty(0), start, 0

    def convert_samples(self, samples: Array, is_final: bool) -> Floats:
        """Return the speeds (m, 1) that `samples` (n, 1) complete."""
        self._samples = np.concatenate([self._samples, samples[:, 0]])
        self._pending_count += len(samples)
        speeds = [np.empty(0)]
        while self._pending_count >= (1 if is_final else self._window):
            count = min(self._pending_count, self._window)
            self._pending_count -= count
            stop = len(self._samples) - self._pending_count
            start = max(stop - count - _HISTORY_WINDOWS * self._window, 0)
            self._samples = self._samples[start:]
            rpm = self._measure_speeds(self._samples[: stop - start])[-count:]
            speeds.append(rpm[-self._index % self._factor :: self._factor])
            self._index += count
        return np.concatenate(speeds)[:, None]

    def _measure_speeds(self, samples: Floats) -> Floats:
        window, angles = min(self._window, len(samples)), None
        if window >= _MIN_WINDOW and np.isfinite(samples).all():
            angles = compute_pulse_angles(samples, window, np.arange(float(window)), self._pulses)
        return np.zeros(window) if angles is None else 60 * self._rate * np.gradient(angles)
