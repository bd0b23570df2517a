"""How kernels are compiled: once, cached on disk, without the GIL and without allocation."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from eefstream.kernels import numba_adapter
from eefstream.kernels.source_hash import compute_source_hash

F = TypeVar("F", bound=Callable[..., Any])

log = logging.getLogger("eefstream")

# The only fastmath flag is fused multiply-add, because NaN marks a gap and has to propagate.
JIT_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    **numba_adapter.NO_RUNTIME_OPTIONS,
}
_HELPER_OPTIONS = {"no_cfunc_wrapper": True, **JIT_OPTIONS}  # only kernels call a helper

_uncached_kernel_names: list[str] = []
_delete_stale_files_once = cache(numba_adapter.delete_stale_cache_files)


def compile_kernel(function: F) -> F:
    """Return `function` as a kernel that Python calls. It is compiled at its first call."""
    kernel = numba.njit(nogil=True, **JIT_OPTIONS)(function)
    source_hash = compute_source_hash(function.__module__)
    directory = numba_adapter.enable_disk_cache(kernel, numba_adapter.get_lane_count(), source_hash)
    if directory:
        _delete_stale_files_once(directory, Path(function.__code__.co_filename).stem, source_hash)
    else:
        if not _uncached_kernel_names:
            log.warning(
                "no cache directory is writable, so kernels are compiled at every start: "
                "set NUMBA_CACHE_DIR to a writable directory"
            )
        _uncached_kernel_names.append(function.__name__)
    return cast(F, kernel)


def register_helper(function: F) -> F:
    """Let kernels call `function`. It stays plain Python for every other caller."""
    return cast(F, register_jitable(**_HELPER_OPTIONS)(function))


def register_inline(function: F) -> F:
    """Register `function` as an always-inlined helper, so that its vectors stay in registers."""
    return cast(F, register_jitable(forceinline=True, **_HELPER_OPTIONS)(function))


def register_driver(function: F) -> F:
    """Merge `function`, which mostly calls large helpers, into its one caller before typing.

    Each level of helpers optimises all the code below it again, so this shortens compilation.
    It must not call `allocate_lanes`, whose memory would only be freed when that caller returns.
    """
    return cast(F, numba.njit(inline="always", **JIT_OPTIONS)(function))


def notify_on_compile(callback: Callable[[], None]) -> AbstractContextManager[Any]:
    """Return a context in which the first cache miss calls `callback`.

    It is not called if there is no cache, which `compile_kernel` has already reported.
    """

    @cache
    def notify_once() -> None:
        if not _uncached_kernel_names:
            callback()

    return numba_adapter.install_compile_listener(notify_once)
