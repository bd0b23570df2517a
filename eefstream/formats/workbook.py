"""Spreadsheet workbooks: xlsx, xls and ods."""

import logging
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from eefstream.errors import InputError, check_input
from eefstream.formats.extras import convert_library_errors, import_extra
from eefstream.formats.tables.frames import read_rows
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block, StreamStateChange
from eefstream.text import escape_control_characters

log = logging.getLogger(__name__)

MAX_UNCOMPRESSED_BYTES = 2**29  # calamine loads whole sheets
_MIN_DATA_ROWS = 32  # beside a longer sheet, a shorter one holds notes or a summary


def _check_size(path: Path) -> None:
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    check_input(
        size <= MAX_UNCOMPRESSED_BYTES,
        f"{path} has {size:,} bytes uncompressed, and the limit for a workbook is "
        f"{MAX_UNCOMPRESSED_BYTES:,}: save it as CSV",
    )


def _load_sheets(path: Path) -> list[Any]:
    """Return the sheets at `path` that have cells."""
    calamine = import_extra("python_calamine", "xlsx", path)
    with convert_library_errors(path, "workbook"):
        _check_size(path)
        with calamine.CalamineWorkbook.from_path(path) as workbook:
            sheets = [
                workbook.get_sheet_by_name(name, load_merged_cells=False)
                for name in workbook.sheet_names
            ]
    return [sheet for sheet in sheets if sheet.height]


def read_workbook(
    path: Path, name: str, settings: InputSettings
) -> Iterator[Block | StreamStateChange]:
    """Yield the table of each sheet at `path`: as the stream `name`, or `name`/SHEET if several.

    A sheet that is no table of samples, or lacks `settings.column`, is skipped with a warning if
    another can be read.
    """
    sheets = _load_sheets(path)
    check_input(sheets, f"{path} is empty")
    data_sheets = [sheet for sheet in sheets if sheet.height >= _MIN_DATA_ROWS] or sheets
    exclusions = [
        f"sheet {sheet.name}: has only {sheet.height} rows"
        for sheet in sheets
        if sheet not in data_sheets
    ]
    has_siblings = len(data_sheets) > 1
    error_by_sheet: dict[str, InputError] = {}
    readers = []
    for sheet in data_sheets:
        stream = escape_control_characters(f"{name}/{sheet.name}") if has_siblings else name
        items = read_rows(sheet.iter_rows(), path, stream, settings)
        try:
            if first_item := next(items, None):
                readers.append(chain([first_item], items))
        except InputError as error:
            error_by_sheet[sheet.name] = error
    for sheet_name, cause in error_by_sheet.items():
        if not readers:
            raise cause
        exclusions.append(f"sheet {sheet_name}: {cause}")
        log.warning("sheet %r is skipped: %s", sheet_name, cause)
    for item in chain.from_iterable(readers):
        if isinstance(item, Block):
            item = replace(
                item,
                exclusions=(*item.exclusions, *exclusions),
                has_sibling_streams=item.has_sibling_streams or has_siblings,
            )
        yield item
