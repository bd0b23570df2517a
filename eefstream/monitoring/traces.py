"""Each channel's model order, score and state over time."""

import math
from collections.abc import Iterable
from enum import IntEnum

import numpy as np

from eefstream.arrays import Array, Floats
from eefstream.kernels.jit import compile_kernel, register_inline
from eefstream.monitoring.timeline import Timeline, merge_column
from eefstream.states import ChannelState
from eefstream.tracking.update import Update

NO_FRAME = -1  # the state code of a column that has no frame


class _Field(IntEnum):
    """The offset of each of a channel's bytes in a timeline column."""

    ORDER = 0
    SCORE = 1
    STATE_RANK = 2


_FIELD_COUNT = len(_Field)

# A timeline keeps the maximum, so a column has the state of highest rank among its frames.
_STATES_BY_RANK = (
    NO_FRAME,
    ChannelState.OK,
    ChannelState.CLIPPED,
    ChannelState.WARMING,
    ChannelState.FLAT,
    ChannelState.GAP,
)
_STATE_CODE_BY_RANK = np.array(_STATES_BY_RANK, np.int8)
_RANK_BY_STATE_CODE = tuple(_STATES_BY_RANK.index(state) for state in sorted(ChannelState))

_CODES_PER_DECADE, _THRESHOLD_CODE = 32, 64
_SCORE_BY_CODE = np.append(
    0, 10 ** ((np.arange(1, 256) + 0.5 - _THRESHOLD_CODE) / _CODES_PER_DECADE)
)
_RECENT_COLUMN_COUNT = 3


@register_inline
def _encode_channel(values: Array, channel_index: int, order: int, score: float, rank: int) -> None:
    score_code = _THRESHOLD_CODE + _CODES_PER_DECADE * math.log10(score) if score > 0 else 0.0
    offset = _FIELD_COUNT * channel_index
    values[offset + _Field.ORDER.value] = min(order, 255)
    values[offset + _Field.SCORE.value] = int(min(max(score_code, 0.0), 255.0))
    values[offset + _Field.STATE_RANK.value] = rank


@compile_kernel
def _add_frames(
    cells: Array,
    newest_column: Array,
    step: float,
    frames: tuple[Floats, Array, Floats, Array],
    values: Array,
) -> None:
    times, orders, scores, state_codes = frames
    for i in range(len(times)):
        for j in range(orders.shape[1]):
            rank = _RANK_BY_STATE_CODE[state_codes[i, j]]
            _encode_channel(values, j, orders[i, j], scores[i, j], rank)
        merge_column(cells, newest_column, int(times[i] / step + 1e-6), values)


class Traces(Timeline):
    """Scores are statistic ÷ threshold, quantized to within 8 % from 0.01 to 1e6."""

    def __init__(self, step: float, channel_count: int, capacity: int, level_count: int) -> None:
        super().__init__(step, _FIELD_COUNT * channel_count, capacity, level_count)
        self._values = np.zeros(_FIELD_COUNT * channel_count, np.uint8)

    def add_frames(self, update: Update) -> None:
        """Add the frames of `update`, whose arrays are shaped (frames, channels)."""
        with np.errstate(all="ignore"):
            scores = update.statistic / update.threshold
        frames = update.t, update.order, scores, update.state_codes
        _add_frames(self.cells, self.newest_column, self.step, frames, self._values)

    def add_interval(
        self, start: float, end: float, rows: Iterable[tuple[int | None, float, int]]
    ) -> None:
        """Fill `start` to `end`, in seconds. `rows` has each channel's order, score and state."""
        for channel_index, (order, score, state_code) in enumerate(rows):
            rank = _STATES_BY_RANK.index(state_code)
            _encode_channel(self._values, channel_index, max(order or 0, 0), score, rank)
        times = np.arange(max(start, end - self.capacity * self.step), end + self.step, self.step)
        self.add_rows(np.minimum(times, end), np.tile(self._values, (len(times), 1)))

    def read_channel(
        self, channel_index: int, level: int, first: int, count: int
    ) -> tuple[Array, Floats, Array]:
        """Return the orders, scores and state codes of `count` columns of `level` from `first`."""
        fields = slice(_FIELD_COUNT * channel_index, _FIELD_COUNT * (channel_index + 1))
        orders, score_codes, ranks = self.read_columns(level, first, count, fields).T
        return orders, _SCORE_BY_CODE[score_codes], _STATE_CODE_BY_RANK[ranks]

    def get_recent_score(self, channel_index: int) -> float:
        """Return the maximum score of the last few columns, which is stable enough to read."""
        newest, field = int(self.newest_column[0]), _FIELD_COUNT * channel_index + _Field.SCORE
        slots = ((newest - age) % self.capacity for age in range(_RECENT_COLUMN_COUNT))
        return float(_SCORE_BY_CODE[max(self.cells[0, slot, field] for slot in slots)])
