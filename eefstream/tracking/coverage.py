"""How much of a stream the detector tested, and why it did not test the rest."""

from typing import NamedTuple

from eefstream.arrays import Array
from eefstream.states import ChannelState


class Coverage(NamedTuple):
    """`tested_share` is from 0 to 1. `cause` explains the largest part of the remainder."""

    tested_share: float
    cause: str


def measure_coverage(frame_counts: Array, hop: int, value_count: int, has_loss: bool) -> Coverage:
    """Return the coverage of `value_count` usable samples, summed over the channels.

    `frame_counts` has the number of frames in each `ChannelState`, summed likewise.
    """
    counts = hop * frame_counts
    tested_count = int(counts[ChannelState.OK] + counts[ChannelState.CLIPPED])
    warming_count, flat_count = counts[ChannelState.WARMING], counts[ChannelState.FLAT]
    unframed_count = value_count - tested_count - warming_count - flat_count
    if flat_count > max(warming_count, unframed_count):
        cause = "the signal is constant"
    elif has_loss and unframed_count > warming_count:
        cause = "gaps leave few whole windows; a shorter --window needs fewer samples in a row"
    else:
        cause = "the rest was warm-up; give more samples, or a --background"
    return Coverage(round(min(tested_count / max(value_count, 1), 1.0), 4), cause)
