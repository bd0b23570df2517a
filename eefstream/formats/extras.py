"""Imports the libraries of optional file formats, and reports their errors as one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from eefstream.errors import InputError


def import_extra(module_name: str, extra: str, path: Path) -> Any:
    """Return the module `module_name`, which the project's `extra` installs to read `path`."""
    try:
        return import_module(module_name)
    except ImportError:
        raise InputError(
            f"{path} needs the {extra} extra: run pip install '.[{extra}]' in the eefstream clone"
        ) from None


@contextmanager
def convert_library_errors(path: Path, format_name: str) -> Iterator[None]:
    """Raise `InputError` for any error of a library that parses `path` as `format_name`.

    The libraries raise undocumented types for a damaged file, including `Exception` itself.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{path} is not a readable {format_name} file: {cause}") from None
