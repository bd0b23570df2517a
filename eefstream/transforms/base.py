"""The interface of a transform."""

from collections.abc import Callable, Iterable
from typing import Protocol

from eefstream.streams import Block


class Transform(Protocol):
    """Maps the blocks of one stream to new blocks. Each stream gets its own instance.

    The constructor takes the ARGUMENT of `--transform NAME:ARGUMENT` as a string, which is empty
    if none is given, and raises `ValueError` if it is invalid. It must have no side effects,
    because it is also called to validate the settings. A subclass inherits the defaults below.
    """

    is_finished: bool = False
    """Set to True to receive no more blocks. A source that has no other stream is then closed."""

    def process_block(self, block: Block) -> Iterable[Block]:
        """Return zero or more output blocks for `block`, whose samples may be read-only.

        Lost samples are a jump in `block.index`, and must remain one in the output. A transform
        that changes `rate` gives `index` and `length` in samples at the new rate.
        """

    def flush_blocks(self) -> Iterable[Block]:
        """Return the output that is still buffered. Called once, at the end of the stream."""
        return ()


TransformFactory = Callable[[], Transform]
