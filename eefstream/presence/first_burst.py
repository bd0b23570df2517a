"""Finds a stream whose bursts are too short for its default window."""

from dataclasses import replace

from eefstream.streams import Block

_MIN_WINDOW = 32  # samples; the detector's shortest window
_WINDOW_SHARE = 0.8  # of a burst, so that it has several frames


def fit_window(burst_length: int) -> int:
    """Return the longest window that suits bursts of `burst_length` samples: a power of 2."""
    return 1 << (int(_WINDOW_SHARE * burst_length).bit_length() - 1)


class FirstBurst:
    """Keeps a stream's first blocks until they fill a window, or a long gap follows them."""

    def __init__(self) -> None:
        self._blocks: list[Block] = []
        self.is_decided = False

    def add_block(self, block: Block, window: int) -> list[Block]:
        """Return the blocks before `block` if they are a burst of fewer samples than `window`.

        They have `burst_length` set, and are to be tracked again with a shorter window.
        """
        blocks = self._blocks
        length = blocks[-1].end - blocks[0].index if blocks else 0
        is_pause = bool(blocks) and block.index - blocks[-1].end > length
        if is_pause and _WINDOW_SHARE * length >= _MIN_WINDOW:
            self._blocks, self.is_decided = [], True
            return [replace(earlier, burst_length=length) for earlier in blocks]
        blocks.append(block)
        if block.end - blocks[0].index >= window:
            self._blocks, self.is_decided = [], True
        return []
