"""The hash of all source that a module's kernels can depend on.

Numba compiles imported functions, constants and types into a kernel, but invalidates its cache
only when the kernel's own file changes.
"""

import re
import sys
import zlib
from functools import cache
from pathlib import Path

# Absolute imports at module level. Parsing the files with `ast` would slow every start.
_IMPORT = re.compile(r"\n(?:import ([\w.]+)|from ([\w.]+) import (\([^)]*\)|.*))")


@cache
def _scan_module(module_name: str) -> tuple[int, list[str]]:
    """Return the CRC of a loaded module's source, and the dotted names that it imports."""
    path = getattr(sys.modules[module_name], "__file__", None)
    source = Path(path).read_bytes() if path else b""
    imported_names = []
    for plain_name, parent, members in _IMPORT.findall("\n" + source.decode("latin-1")):
        imported_names.append(plain_name or parent)
        imported_names += [f"{parent}.{member}" for member in re.findall(r"\w+", members)]
    return zlib.crc32(source), imported_names


@cache
def compute_source_hash(module_name: str) -> str:
    """Return 8 hex digits that identify the source of `module_name` and its transitive imports.

    Imports are followed within eefstream and within the module's own top-level package.
    """
    packages = {"eefstream", module_name.partition(".")[0]}
    checksums: dict[str, int] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        if name in sys.modules and name not in checksums and name.partition(".")[0] in packages:
            checksums[name], imported_names = _scan_module(name)
            pending += imported_names
    return f"{zlib.crc32(repr(sorted(checksums.items())).encode()):08x}"
