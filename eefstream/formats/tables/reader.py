"""Reads a text table as DataFrames, in constant memory. Its first chunk determines the layout."""

import gzip
import io
import logging
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

import charset_normalizer
import pandas as pd

from eefstream.errors import InputError, check_input
from eefstream.formats.tables.cells import CellKind, classify_cell
from eefstream.formats.tables.dialects import (
    WHITESPACE,
    detect_decimal_mark,
    detect_separator,
    split_line,
    strip_comment_prefix,
)
from eefstream.formats.tables.frames import TableMetadata, convert_frames, prepend_path_to_errors
from eefstream.formats.tables.header import find_header_rate, find_header_start
from eefstream.formats.tables.layout import SAMPLED_ROWS, find_layout
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block, StreamStateChange

log = logging.getLogger(__name__)

_CHUNK_CHARACTERS, _MAX_LINE_CHARACTERS, _ENCODING_SAMPLE_BYTES = 2**21, 2**20, 2**16
_SHORT_SAMPLE_LINES = 200
# A quote that is not closed within this length is text, so that it cannot consume later rows.
_MAX_QUOTED_CHARACTERS = 4096
_QUOTED_CELL = re.compile(
    rf'(?<![^\s,;|])"(?:(?:[^"]|""){{0,{_MAX_QUOTED_CHARACTERS}}}"(?![^\s,;|]))?'
)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?")


def _read_chunks(path: Path) -> Iterator[str]:
    """Yield the decompressed, decoded text of `path` in chunks of whole lines."""
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            sample = file.read(_ENCODING_SAMPLE_BYTES)
            file.seek(0)
            line_end = max(sample.rfind(b"\n"), 0)
            match = charset_normalizer.from_bytes(
                sample[: line_end + line_end % 2] or sample,  # whole characters, also in UTF-16
                cp_isolation=["utf_8", "utf_16", "cp1252"],
                threshold=10,  # tables are not prose, so no decoding is too irregular
            ).best()
            text = io.TextIOWrapper(file, match.encoding if match else "utf_8", "replace")
            while chunk := text.read(_CHUNK_CHARACTERS):
                chunk += text.readline(_MAX_LINE_CHARACTERS)
                check_input(
                    len(chunk) - chunk.rfind("\n") <= _MAX_LINE_CHARACTERS,
                    f"it has a line of over {_MAX_LINE_CHARACTERS >> 20} MB",
                )
                if '"' in chunk and chunk.count('"') % 2:
                    chunk += "".join(text.readlines(_MAX_QUOTED_CHARACTERS))
                if "\0" in chunk:  # left by a power cut; the search is faster than `replace`
                    chunk = chunk.replace("\0", "")
                yield chunk.lstrip("\ufeff").removesuffix("\x1a")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"its gzip data is damaged: {error}") from None


def _split_rows(text: str) -> list[str]:
    """Return one line for each row of `text`: quoted line breaks and unclosed quotes go."""
    if '"' in text:
        text = _QUOTED_CELL.sub(lambda m: m[0].replace("\n", " ") if m[0] != '"' else "", text)
    return text.removesuffix("\n").split("\n")


def _count_sampled_lines(text: str) -> int:
    """Return how many lines of `text` show the layout: few, if the data clearly starts early."""
    lines = text.split("\n", _SHORT_SAMPLE_LINES)[_SHORT_SAMPLE_LINES // 4 : -1]
    is_data = all(re.match(r"[-\d]", line) and '"' not in line for line in lines)
    return _SHORT_SAMPLE_LINES if is_data else SAMPLED_ROWS


def _has_iso_times(rows: list[list[str]]) -> bool:
    """Return whether `rows` start with zoneless ISO times that vary too much to be a sensor key."""
    cells = {row[0] for row in rows if row}
    return 2 * len(cells) > len(rows) and all(map(_ISO_TIME.fullmatch, cells))


class _TextTable:
    """The dialect and the layout of the table that starts with `first_chunk`."""

    def __init__(self, first_chunk: str, path: Path, settings: InputSettings) -> None:
        self._path = path
        sampled_count = _count_sampled_lines(first_chunk)
        *lines, remainder = first_chunk.split("\n", sampled_count)
        if len(lines) < sampled_count or not remainder:
            lines, remainder = [*lines, remainder], ""
        lines = _split_rows("\n".join(lines) + "\n")
        self._separator = separator = detect_separator(lines, settings)
        stripped_lines = [strip_comment_prefix(line, separator) for line in lines]
        rows = [split_line(line, separator) for line in stripped_lines]
        comment_rows = {row for row, line in enumerate(lines) if line != stripped_lines[row]}
        self._layout = find_layout(rows, settings.missing, comment_rows, separator == WHITESPACE)
        start = self._layout.start
        self._header_lines = set(lines[:start])
        self._header_labels = {line.partition(separator)[0] for line in lines[:start]}
        self._line_number, self._column_index = start, pd.Index(self._layout.names)
        # While every cell has a value, pandas is faster without its search for missing values.
        self._is_dense = len(self._layout.value_columns) == len(self._layout.names)
        self._has_iso_times = _has_iso_times(rows[start:])
        self.first_data = "\n".join([*lines[start:], remainder] if remainder else lines[start:])

        # A column can start with integers, so rows from the whole chunk decide the decimal mark.
        later_lines = remainder.split("\n")[:-1] if separator != "," and "," in remainder else []
        later_rows = [split_line(line, separator) for line in later_lines[::100]]
        columns = self._layout.number_columns[:64]
        cells = [row[c] for row in rows[start:] + later_rows for c in columns if c < len(row)]
        self._decimal = detect_decimal_mark(cells, settings.decimal)
        header = [[" ".join(row)] if separator == WHITESPACE else row for row in rows[:start]]
        data_lines = lines[start:]
        is_compressed = path.suffix.lower() == ".gz"
        line_length = sum(map(len, data_lines)) / len(data_lines) + 1
        self.metadata = TableMetadata(
            self._layout.units,
            find_header_rate(header, self._decimal),
            None if is_compressed else round(path.stat().st_size / line_length),
            find_header_start(header),
            self._decimal,
            "line",
        )

    def _parse_text(self, text: str, detects_missing: bool = True) -> pd.DataFrame:
        columns = range(len(self._layout.names))
        # The heading fixes the column count, whatever the first row's is.
        heading = self._separator.join(map(str, columns))
        # read_csv parses ISO times twice as fast, but column roles need the first chunk's text.
        parses_times = self._has_iso_times and self._line_number > self._layout.start
        return pd.read_csv(
            io.BytesIO(f"{heading}\n{text}".encode()),
            sep=r"\s+" if self._separator == WHITESPACE else self._separator,
            decimal=self._decimal,
            usecols=columns,
            index_col=False,
            skipinitialspace=" " in text,  # it slows the tokeniser
            skip_blank_lines=False,
            low_memory=False,
            na_filter=detects_missing,
            parse_dates=[0] if parses_times else False,
            date_format="ISO8601",
        )

    def _parse_regular_text(self, text: str) -> pd.DataFrame | None:
        """Return the rows of `text` if each line is a data row, else None."""
        try:
            frame = self._parse_text(text, detects_missing=not self._is_dense)
        except pd.errors.ParserError:
            return None
        layout = self._layout
        columns = layout.number_columns
        if not layout.has_row_labels and 0 not in layout.value_columns:
            columns = [0, *columns]
        dtypes = frame.dtypes.tolist()
        has_text = any(dtypes[column].kind == "O" for column in columns)
        if has_text and self._is_dense:
            self._is_dense = False
            return self._parse_regular_text(text)
        is_irregular = (
            has_text
            or frame.iloc[:, layout.value_columns[0]].hasnans
            or any(mark in text and f"\n{mark}" in text for mark in "#%")
            or ('"' in text and len(frame) != text.count("\n"))
        )
        return None if is_irregular else frame

    def _has_stray_label(self, line: str) -> bool:
        """Return whether `line` starts with text, unlike the data rows."""
        if self._layout.has_row_labels or line[:1].isdigit():
            return False
        cells = split_line(line, self._separator)
        return bool(cells) and classify_cell(cells[0]) == CellKind.TEXT

    def _is_data_line(self, line: str) -> bool:
        """Return False for a blank row, a comment, a repeated header and a note."""
        if line in self._header_lines or not line.strip(f' \t"{self._separator}'):
            return False
        if line[0].isdigit():
            return True
        if strip_comment_prefix(line, self._separator) != line:
            return False
        is_header_field = line.partition(self._separator)[0] in self._header_labels
        is_short = len(split_line(line, self._separator)) <= self._layout.value_columns[-1]
        return not ((is_header_field or is_short) and self._has_stray_label(line))

    def _is_last_line_truncated(self, lines: list[str]) -> bool:
        """Return whether the last of `lines` has fewer cells or digits than the others."""
        column = (self._layout.number_columns or [0])[-1]
        cells = ["".join(split_line(line, self._separator)[column:][:1]) for line in lines]
        if len(cells) < 2:
            return False
        if classify_cell(cells[-1]) < CellKind.NUMBER <= classify_cell(cells[-2]):
            return True
        *digit_counts, last_count = (len(cell.partition(self._decimal)[2]) for cell in cells)
        return len(digit_counts) > 8 and last_count < min(digit_counts) == max(digit_counts)

    def trim_footer(self, text: str) -> str:
        """Return the last chunk `text` without a truncated last line and rows of totals."""
        lines = text.rsplit("\n", 21)
        is_unterminated = lines[-1] and not self._has_stray_label(lines[-1])
        if is_unterminated and self._is_last_line_truncated(lines[-20:]):
            log.warning("%s: its last line is truncated, and is skipped", self._path)
            lines.pop()
        while len(lines) > 1 and self._layout.value_columns[0] == 0:
            if lines[-1].strip() and not self._has_stray_label(lines[-1]):
                break
            lines.pop()
        return "\n".join(lines) + "\n"

    def parse_chunk(self, text: str) -> pd.DataFrame:
        """Return the data rows of the next chunk `text`, indexed by line from 0."""
        first_line = self._line_number
        frame = self._parse_regular_text(text)
        if frame is not None:
            frame.index += first_line
            self._line_number += len(frame)
        else:
            lines = _split_rows(text)
            rows = [row for row, line in enumerate(lines) if self._is_data_line(line)]
            try:
                frame = self._parse_text("\n".join(lines[row] for row in rows))
                frame.index = pd.Index(rows) + first_line
            except ValueError:
                raise InputError(f"its quotes do not pair up after line {first_line}") from None
            self._line_number += len(lines)
        frame.columns = self._column_index
        return frame


def _parse_chunks(table: _TextTable, chunks: Iterator[str]) -> Iterator[pd.DataFrame]:
    text = table.first_data
    for next_text in chunks:
        yield table.parse_chunk(text)
        text = next_text
    yield table.parse_chunk(table.trim_footer(text))


def read_table(
    path: Path, name: str, settings: InputSettings
) -> Iterator[Block | StreamStateChange]:
    """Yield the signal columns of the text table at `path` as blocks of the stream `name`.

    `settings` overrides detection. An unknown rate is 0, with the reason in `description`.
    """
    with prepend_path_to_errors(path):
        chunks = _read_chunks(path)
        table = _TextTable(next(chunks, ""), path, settings)
        yield from convert_frames(
            _parse_chunks(table, chunks), table.metadata, path, name, settings
        )
