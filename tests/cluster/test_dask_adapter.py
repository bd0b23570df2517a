"""Contract tests of the undocumented Dask API, against the installed version."""

import asyncio
import threading

import pytest

from eefstream.cluster.dask_adapter import is_event_set, is_scheduler_loss, is_task_active
from tests.support.services import wait_until

distributed = pytest.importorskip("distributed")

# The worker runs in this process, so its tasks share these with the test.
TASK_STARTED, TASK_RELEASED = threading.Event(), threading.Event()


@pytest.fixture
def cluster():
    with distributed.LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as local_cluster:
        yield local_cluster


def wait_for_release():
    distributed.secede()
    TASK_STARTED.set()
    TASK_RELEASED.wait(60)


def test_a_seceded_task_is_active_until_it_is_cancelled(cluster):
    worker = cluster.workers[0]
    with distributed.Client(cluster) as client:
        future = client.submit(wait_for_release, key="task")
        try:
            assert TASK_STARTED.wait(60)
            assert is_task_active(worker, "task")
            assert not is_task_active(worker, "unknown")
            future.cancel()
            wait_until(lambda: not is_task_active(worker, "task"))
        finally:
            TASK_RELEASED.set()


def test_an_event_is_read_from_another_event_loop(cluster):
    worker = cluster.workers[0]
    with distributed.Client(cluster) as client:
        assert not asyncio.run(is_event_set(worker, "stop"))
        distributed.Event("stop", client).set()
        assert asyncio.run(is_event_set(worker, "stop"))


def test_a_cancelled_future_or_closed_client_is_a_scheduler_loss(cluster):
    with distributed.Client(cluster) as client:
        future = client.submit(abs, -1, workers=["absent"])
        future.cancel()
        with pytest.raises(Exception, match="cancelled") as raised:
            future.result()
        assert is_scheduler_loss(client, raised.value)
        assert not is_scheduler_loss(client, ValueError())
    assert is_scheduler_loss(client, ValueError())
