"""Distributes channels over threads. Kernels release the GIL, and channels are independent."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")

CORE_COUNT = (
    len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
)


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return the pool of `process_id`, because threads do not survive a fork."""
    return ThreadPoolExecutor(CORE_COUNT, thread_name_prefix="eefstream")


def map_channel_ranges(
    function: Callable[[int, int], T], channel_count: int, part_count: int
) -> list[T]:
    """Return `function(start, stop)` for `part_count` ranges that cover `channel_count` channels.

    The ranges run concurrently, the first on the calling thread. All have finished on return,
    also if one raises.
    """
    if part_count < 2:
        return [function(0, channel_count)]
    first_range, *other_ranges = pairwise(
        channel_count * part // part_count for part in range(part_count + 1)
    )
    futures = [_get_pool(os.getpid()).submit(function, *bounds) for bounds in other_ranges]
    try:
        return [function(*first_range), *(future.result() for future in futures)]
    finally:
        for future in futures:
            future.exception()
