"""The optional import of Dask, and every use of its undocumented API.

tests/cluster/test_dask_adapter.py checks these against the installed version.
"""

import asyncio
from concurrent.futures import CancelledError
from typing import Any

from eefstream.errors import InputError


def import_distributed() -> Any:
    """Return the `distributed` module, or raise `InputError` if it is not installed."""
    try:
        import distributed
    except ImportError:
        raise InputError("this command needs Dask: pip install 'eefstream[dask]'") from None
    return distributed


def is_scheduler_loss(client: Any, error: Exception) -> bool:
    """Return whether `error`, raised by `client` or its future, means the scheduler is lost."""
    return client.status != "running" or isinstance(error, CancelledError)


def is_task_active(worker: Any, key: str) -> bool:
    """Return whether `worker` is up, and the scheduler still assigns it the task `key`."""
    task = worker.state.tasks.get(key)
    is_worker_up = worker.status.name in ("running", "paused")
    return is_worker_up and task is not None and task.state != "cancelled"


async def is_event_set(worker: Any, name: str) -> bool:
    """Return whether the `distributed.Event` called `name` is set, from any thread's event loop.

    This uses the scheduler connection of `worker`, so a task needs no client of its own. If that
    connection is closed, it raises `OSError` or `RuntimeError`.
    """
    request = worker.scheduler.event_is_set(name=name)
    future = asyncio.run_coroutine_threadsafe(request, worker.loop.asyncio_loop)
    return bool(await asyncio.wrap_future(future))
