"""Text and HTML rendering of an order selection, as a table of every criterion."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from eefstream.arrays import Floats


class Tabulated(ABC):
    """A result with an order, and criteria that are indexed by order."""

    @property
    @abstractmethod
    def order(self) -> Any:
        """The selected order: an int, or an array of shape (records,)."""

    @abstractmethod
    def criteria(self) -> dict[str, Floats]:
        """Return the columns of the table by name; `pandas.DataFrame` accepts the result."""

    def _build_rows(self) -> list[list[str]]:
        """Return the table, with a last column that marks the selected order."""
        if np.ndim(self.order):
            counts = enumerate(np.bincount(self.order).tolist())
            return [
                ["order", "records"],
                *([str(order), str(count)] for order, count in counts if count),
            ]
        columns = self.criteria()
        rows = [["order", *columns, ""]]
        for order, values in enumerate(zip(*columns.values(), strict=True)):
            cells = [
                f"{value:.5g}" if name == "variance" or abs(value) > 1e9 else f"{value:.2f}"
                for name, value in zip(columns, values, strict=True)
            ]
            rows.append([str(order), *cells, "chosen" if order == self.order else ""])
        return rows

    def __repr__(self) -> str:
        rows = self._build_rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        lines = []
        for row_index, row in enumerate(self._build_rows()):
            tag = "th" if row_index == 0 or row[-1] == "chosen" else "td"
            lines.append("<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in row) + "</tr>")
        return f"<table>{''.join(lines)}</table>"
