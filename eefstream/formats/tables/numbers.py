"""Converts a column of cells to numbers with pandas."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from eefstream.arrays import Floats
from eefstream.formats.tables.cells import MISSING_WORD, NUMBER_BY_DECIMAL, split_unit_suffix


def get_texts(column: pd.Series) -> pd.Series:
    """Return the cells of `column` that are not empty, as stripped text."""
    texts = column.dropna().astype(str).str.strip()
    return texts[texts != ""]


def find_unit_suffix(column: pd.Series) -> str:
    """Return the unit that most of the first cells of `column` end in, or ""."""
    if column.dtype.kind != "O":
        return ""
    units = [split_unit_suffix(text)[1] for text in get_texts(column.iloc[:100])]
    return max(sorted(set(units)), key=units.count, default="")


class NumberParser:
    """Reads numbers with the mark `decimal`. The texts and numbers in `missing` become NaN."""

    def __init__(self, decimal: str, missing: Sequence[str]) -> None:
        self._decimal, self._missing = decimal, list(missing)
        markers = pd.Series([text.replace(",", ".") for text in missing], dtype=object)
        self._missing_numbers = pd.to_numeric(markers, errors="coerce").dropna().to_numpy(float)

    def parse_column(self, column: pd.Series, unit: str = "") -> Floats:
        """Return `column` as floats, NaN where it has no number. Cells may end in `unit`."""
        if column.dtype.kind in "fiub":
            values = column.to_numpy(float, na_value=np.nan)
        else:
            codes, cells = pd.factorize(column)
            texts = pd.Series([self._normalise_cell(cell, unit) for cell in cells.tolist()])
            numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float, na_value=np.nan)
            values = np.append(numbers, np.nan)[codes]  # the code of an empty cell is -1
        is_missing = np.isinf(values)
        for number in self._missing_numbers:
            is_missing |= values == (np.float32(number) if column.dtype == np.float32 else number)
        return np.where(is_missing, np.nan, values) if is_missing.any() else values

    def _normalise_cell(self, cell: object, unit: str) -> str:
        """Return `cell` with a decimal point and no digit grouping, or "" if it is no number."""
        if isinstance(cell, float):
            return repr(cell)
        text = str(cell).strip().removesuffix(unit).rstrip()
        if not NUMBER_BY_DECIMAL[self._decimal].fullmatch(text):
            return ""
        digits = re.sub(rf"[^-+\deE{self._decimal}]", "", text.replace("\u2212", "-"))
        return digits.replace(",", ".")

    def find_unparsed_cells(self, column: pd.Series, values: Floats) -> pd.Series:
        """Return the texts of `column` that are NaN in `values` and do not mean "missing"."""
        if column.dtype.kind != "O":
            return pd.Series([], dtype=str)
        texts = get_texts(column[np.isnan(values)])
        markers = [
            text
            for text in texts.unique()
            if text in self._missing
            or MISSING_WORD.fullmatch(text)
            or self._normalise_cell(text, "")
        ]
        return texts[~texts.isin(markers)]
