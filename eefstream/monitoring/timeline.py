"""Ring buffers of byte rows over time, one for each zoom level."""

import numpy as np

from eefstream.arrays import Array
from eefstream.kernels.jit import compile_kernel, register_helper
from eefstream.kernels.simd import get_pointer


@register_helper
def merge_column(cells: Array, newest_column: Array, column: int, values: Array) -> None:
    """Merge `values` into `column` of level 0, and into its parent at every other level.

    `cells` and `newest_column` are the attributes of a `Timeline`.
    """
    level_count, capacity, width = cells.shape
    column = max(column, newest_column[0])
    for level in range(level_count):
        index = column >> level
        for stale in range(max((newest_column[0] >> level) + 1, index - capacity + 1), index + 1):
            row = get_pointer(cells, (level * capacity + stale % capacity) * width)
            for i in range(width):
                row[i] = 0
        row = get_pointer(cells, (level * capacity + index % capacity) * width)
        for i in range(width):
            row[i] = max(row[i], values[i])
    newest_column[0] = column


@compile_kernel
def _merge_columns(cells: Array, newest_column: Array, columns: Array, rows: Array) -> None:
    for i in range(len(columns)):
        merge_column(cells, newest_column, columns[i], rows[i])


class Timeline:
    """The last `capacity` columns of `width` bytes, at each of `level_count` zoom levels.

    A column spans `step` seconds at level 0, and twice as long at each next level. It holds the
    maximum of the values in that span; 0 means no data.
    """

    def __init__(self, step: float, width: int, capacity: int, level_count: int) -> None:
        self.step, self.capacity, self.level_count = step, capacity, level_count
        self.cells = np.zeros((level_count, capacity, width), np.uint8)
        self.newest_column = np.zeros(1, np.int64)  # an array, so that kernels can update it

    def add_rows(self, times: Array, rows: Array) -> None:
        """Merge `rows`, bytes shaped (n, width), at `times` in seconds."""
        columns = (times / self.step + 1e-6).astype(np.int64)
        _merge_columns(self.cells, self.newest_column, columns, rows)

    def get_column_seconds(self, level: int) -> float:
        """Return the duration of a column at `level`."""
        return self.step * 2.0**level

    def find_level(self, seconds: float, column_count: int) -> int:
        """Return the finest level at which `column_count` columns span `seconds`."""
        for level in range(self.level_count):
            if column_count * self.get_column_seconds(level) >= seconds:
                return level
        return self.level_count - 1

    def find_overview_columns(self, seconds: float) -> tuple[int, int]:
        """Return the finest level that retains `seconds` from time 0, and its column count."""
        level = self.find_level(seconds, self.capacity - 1)
        return level, int(seconds / self.get_column_seconds(level)) + 1

    def read_columns(
        self, level: int, first: int, count: int, fields: slice = slice(None)
    ) -> Array:
        """Return `fields` of `count` columns from index `first`; 0 where none is retained."""
        indices, newest = np.arange(first, first + count), int(self.newest_column[0]) >> level
        is_retained = (indices >= max(newest - self.capacity + 1, 0)) & (indices <= newest)
        return self.cells[level, indices % self.capacity, fields] * is_retained[:, None]
