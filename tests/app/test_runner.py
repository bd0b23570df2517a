import asyncio
from contextlib import closing

from eefstream.app import runner
from eefstream.app.runner import create_event_loop
from eefstream.shutdown import delivery_progress


def test_the_event_loop_is_a_selector_loop_whatever_the_platform_default(monkeypatch):
    for module in (asyncio, asyncio.events):
        monkeypatch.setattr(module, "new_event_loop", asyncio.AbstractEventLoop)
    with closing(create_event_loop()) as loop:
        assert isinstance(loop, asyncio.SelectorEventLoop)


def test_the_shutdown_timeout_starts_at_the_last_delivery(monkeypatch):
    monkeypatch.setattr(runner, "_SHUTDOWN_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr(runner, "_SHUTDOWN_POLL_SECONDS", 0.01)

    async def deliver_records():
        for _ in range(30):
            delivery_progress.set()
            await asyncio.sleep(0.01)

    with closing(create_event_loop()) as loop:
        task = loop.create_task(deliver_records())
        runner._stop_loop_when_stalled(loop)
        loop.run_forever()
        assert task.done()
