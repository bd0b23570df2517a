"""Named implementations of a seam. Each is imported when it is first used."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Generic, TypeVar

from eefstream.errors import InputError, check_input

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps names to the implementations of one `kind`, such as "detector".

    An entry is the implementation itself, or its import path as "package.module:name".
    """

    def __init__(self, kind: str, entries: dict[str, T | str]) -> None:
        self._kind, self._entries = kind, entries

    def register_entry(self, name: str, entry: T | str) -> None:
        """Make `entry` available as `name`, which must be unused."""
        check_input(name not in self._entries, f"{self._kind} {name!r} is already registered")
        self._entries[name] = entry

    def load_entry(self, name: str) -> T:
        """Return the implementation called `name`, or raise `InputError` with the valid names."""
        if name not in self._entries:
            choices = ", ".join(self._entries)
            raise InputError(f"unknown {self._kind} {name!r}: choose from {choices}")
        entry = self._entries[name]
        return resolve_name(entry) if isinstance(entry, str) else entry

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)
