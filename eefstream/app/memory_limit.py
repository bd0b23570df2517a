"""The limit on the total memory of the trackers of live streams, for each process."""

import os
import threading
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from eefstream.errors import check_input

if TYPE_CHECKING:
    from eefstream.tracking.tracker import Tracker

_MAX_DEFAULT_LIMIT_BYTES = 4 * 10**9
_DEFAULT_STREAM_LIMIT_BYTES = 200 * 10**6
# These are fitted to the built-in models and detector, for one channel.
_FIXED_BYTES = 400_000
_BYTES_PER_FRAME_SAMPLE = 100  # the sample history and the spectra
_BYTES_PER_LAG_SUM = 24

_lock = threading.RLock()  # a Dask worker runs several pipelines, and a finalizer can run anywhere
_reserved_bytes = 0


def estimate_tracker_bytes(tracker: "Tracker", channel_count: int) -> int:
    """Return the memory that `tracker` allocates at its first push of `channel_count` channels."""
    lag_sum_count = (tracker.max_order + 1) * (tracker.window // tracker.hop)
    return channel_count * (
        _FIXED_BYTES
        + _BYTES_PER_FRAME_SAMPLE * (tracker.window + tracker.hop)
        + _BYTES_PER_LAG_SUM * lag_sum_count
    )


def read_cgroup_limits(membership_path: Path, root: Path) -> list[int]:
    """Return the memory limits in bytes of this process's cgroups and their ancestors.

    `membership_path` is /proc/self/cgroup, and `root` the mount point of the cgroups.
    """
    limits = []
    for line in membership_path.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        file_name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1 or 2
        for directory in (group, *group.parents):
            with suppress(OSError, ValueError):  # no memory controller, or "max"
                limits.append(int((root / controllers / directory / file_name).read_text()))
    return limits


@cache
def compute_default_limit_bytes() -> int:
    """Return half of the memory of the machine or the cgroup, and at most 4 GB."""
    sizes = [2 * _MAX_DEFAULT_LIMIT_BYTES]
    if os.name == "posix":
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError):  # only Linux has cgroups
        sizes += read_cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return min(sizes) // 2


def reserve_tracker_memory(tracker: "Tracker", channel_count: int, limit_mb: float | None) -> None:
    """Count `tracker`, with `channel_count` channels, against `limit_mb` until it is deleted.

    Raises `InputError` if it does not fit. A `limit_mb` of None selects the default limits,
    of which one is for a single stream.
    """
    limit_bytes = compute_default_limit_bytes() if limit_mb is None else 1e6 * limit_mb
    byte_count = estimate_tracker_bytes(tracker, channel_count)
    check_input(
        limit_mb is not None or byte_count <= _DEFAULT_STREAM_LIMIT_BYTES,
        f"it needs {byte_count / 1e6:,.0f} MB for {channel_count:,} channels, and the default "
        f"limit of one stream is {_DEFAULT_STREAM_LIMIT_BYTES / 1e6:g} MB: set --max-memory",
    )
    with _lock:
        check_input(
            _reserved_bytes + byte_count <= limit_bytes,
            f"it needs {byte_count / 1e6:,.1f} MB, and other streams use "
            f"{_reserved_bytes / 1e6:,.1f} of {limit_bytes / 1e6:,g} MB: raise --max-memory",
        )
        _add_reserved_bytes(byte_count)
    weakref.finalize(tracker, _add_reserved_bytes, -byte_count)


def _add_reserved_bytes(byte_count: int) -> None:
    global _reserved_bytes
    with _lock:
        _reserved_bytes += byte_count
