"""The spectrogram colormap. Lightness rises monotonically, so it suits color-blind viewers."""

import numpy as np

from eefstream.arrays import Array

_RGB_STOPS = np.array(
    [(6, 10, 28), (16, 38, 84), (22, 88, 134), (38, 148, 156), (156, 204, 128), (255, 246, 180)]
)


def compute_colormap(color_count: int) -> Array:
    """Return RGB bytes shaped (`color_count`, 3), from the lowest level to the highest."""
    positions = np.linspace(0, len(_RGB_STOPS) - 1, color_count)
    components = [np.interp(positions, range(len(_RGB_STOPS)), stops) for stops in _RGB_STOPS.T]
    return np.column_stack(components).round().astype(np.uint8)
