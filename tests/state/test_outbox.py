import asyncio
from contextlib import asynccontextmanager

from eefstream.settings import Settings
from eefstream.state.outbox import Outbox
from eefstream.state.session import StateSession
from eefstream.state.source_store import SourceStore
from eefstream.streams import SourceScope
from tests.support.records import create_alarm, create_detection


@asynccontextmanager
async def open_run(directory, outbox):
    """Yield the store of a run that has `outbox`."""
    session = StateSession(directory)
    session.open_database()
    outbox.attach_session(session)
    write_task = asyncio.create_task(session.write_batches(lambda _: 0))
    yield SourceStore(session, SourceScope("origin"), Settings)
    session.request_close()
    await write_task


async def claim_records(directory, identity):
    outbox = Outbox(identity)
    async with open_run(directory, outbox):
        return await outbox.claim_records()


async def test_undelivered_records_go_only_to_their_target_once_their_run_has_stopped(tmp_path):
    alarms = [create_alarm("tone", id=number) for number in (3, 1, 2)]
    outbox = Outbox("first", record_types=["alarm"])
    async with open_run(tmp_path, outbox) as store:
        store.save_records("a", [*alarms, create_detection("tone")])
        store.session.request_commit()
        await store.session.wait_for_commit()
        assert await claim_records(tmp_path, "first") == []
        outbox.delete_record(alarms[1])
    assert await claim_records(tmp_path, "second") == []
    assert await claim_records(tmp_path, "first") == [alarms[0], alarms[2]]


async def test_claimed_records_are_not_claimed_again(tmp_path):
    async with open_run(tmp_path, Outbox("target")) as store:
        store.save_records("a", [create_alarm("tone")])
    outbox = Outbox("target")
    async with open_run(tmp_path, outbox):
        assert len(await outbox.claim_records()) == 1
        assert await outbox.claim_records() == []
        assert await claim_records(tmp_path, "target") == []
