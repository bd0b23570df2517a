"""Every use of Numba's undocumented interfaces. Each has a contract test."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

# Without Numba's runtime, passing an array costs no atomic reference count, and kernels cannot
# allocate on the heap.
NO_RUNTIME_OPTIONS = {"_nrt": False}


def get_lane_count() -> int:
    """Return the number of float64 lanes in a vector, for the CPU that Numba compiles for."""
    _triple, _cpu_name, features = cpu_target.target_context.codegen().magic_tuple()
    return 8 if "+avx512f" in features.split(",") else 4


class _KernelCache(FunctionCache):
    """Loads machine code without Numba's compiler, whose import takes a third of a start."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # the wrappers that unbox arrays link to it
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


def enable_disk_cache(kernel: Any, lane_count: int, source_hash: str) -> Path | None:
    """Cache the dispatcher `kernel` under a key of `lane_count` and `source_hash` (8 hex digits).

    Return the cache directory, or None if Numba finds no writable one.
    """
    # Numba names the cache files after __qualname__.
    kernel.py_func.__qualname__ += f"_{lane_count}lanes_{source_hash}"
    try:
        kernel._cache = _KernelCache(kernel.py_func)
    except RuntimeError:
        return None
    return Path(kernel.stats.cache_path)


def delete_stale_cache_files(directory: Path, module_stem: str, source_hash: str) -> None:
    """Delete the cache files of `module_stem`.py in `directory` that have another source hash."""
    pattern = re.compile(r".+_([0-9a-f]{8})-.+\.nb[ic]")
    for path in directory.glob(f"{module_stem}.*"):
        match = pattern.fullmatch(path.name)
        if match and match[1] != source_hash:
            with suppress(OSError):  # another process may have deleted it, or may own it
                path.unlink()


def install_compile_listener(callback: Callable[[], None]) -> AbstractContextManager[Any]:
    """Return a context in which `callback` is called at the start of each compilation."""

    class CompileListener(event.Listener):
        def on_start(self, _: Any) -> None:
            callback()

        def on_end(self, _: Any) -> None:
            pass

    return event.install_listener("numba:compile", CompileListener())


def emit_entry_allocation(builder: Any, llvm_type: Any, count: int) -> Any:
    """Emit stack space for `count` values of `llvm_type` in the entry block of `builder`."""
    return cgutils.alloca_once(builder, llvm_type, size=count)
