"""Connects to the user's Dask scheduler, or starts local workers that listen on loopback only."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from eefstream.cluster import signals
from eefstream.cluster.dask_adapter import import_distributed
from eefstream.errors import InputError
from eefstream.kernels.thread_pool import CORE_COUNT
from eefstream.setting_groups import ClusterSettings

_LOOPBACK = "127.0.0.1"
_CONNECT_TIMEOUT_SECONDS = 10
_LOCAL_CLUSTER_CONFIG = {
    "distributed.scheduler.worker-ttl": "10s",  # a hung worker is replaced like a dead one
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",  # each tick preempts a task
    "distributed.admin.system-monitor.gil.enabled": False,
    # With Dask's default of 64 kB, the OS zeroes new pages for every block: 10 % slower.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


@asynccontextmanager
async def connect_client(settings: ClusterSettings, task_count: int) -> AsyncIterator[Any]:
    """Yield a client for `settings`. The default is a local worker per core, up to `task_count`."""
    distributed, address = import_distributed(), settings.scheduler
    for name in ("distributed", "distributed.client", "tornado", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)  # eefstream logs the relevant events
    async with AsyncExitStack() as stack:
        if not address:
            stack.enter_context(import_module("dask.config").set(_LOCAL_CLUSTER_CONFIG))
            os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
            cluster = distributed.LocalCluster(
                n_workers=settings.workers or min(CORE_COUNT, task_count),
                threads_per_worker=1,
                memory_limit=0,
                processes=True,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                preload=[signals.__name__],
                asynchronous=True,
            )
            with signals.block_termination_signals():
                address = await stack.enter_async_context(cluster)
        try:
            client = distributed.Client(
                address, asynchronous=True, timeout=_CONNECT_TIMEOUT_SECONDS
            )
            await stack.enter_async_context(client)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the scheduler at {address}: {error}") from None
        if settings.scheduler:
            await _check_scheduler_imports(client, settings.scheduler)
        yield client


async def _check_scheduler_imports(client: Any, address: str) -> None:
    """A scheduler unpickles each task, and its own error for a missing module omits the cause."""
    try:
        await client.run_on_scheduler(resolve_name, "eefstream.cluster.tasks:__name__")
    except ImportError as error:
        raise InputError(
            f"the scheduler at {address} cannot import eefstream ({error}): "
            "install the same release on the scheduler and on every worker"
        ) from None
