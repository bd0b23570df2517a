import asyncio
import logging
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from eefstream import Tracker
from eefstream.app.factories import create_pipeline
from eefstream.app.state import open_stores
from eefstream.monitoring.stream_status import StreamStatus
from eefstream.settings import Settings
from eefstream.state.queries import StateReader
from eefstream.state.writer import StateWriter
from eefstream.states import ConnectionState
from eefstream.streams import Block, Heartbeat, SourceScope, StreamStateChange

RATE, EPOCH = 1000, 1.7e9


def generate_blocks(gains, start_seconds=0, stream="pump", rate=RATE):
    """Return one block of 1 s for each of `gains`, numbered from 0 as by a new source."""
    rng = np.random.default_rng(start_seconds)
    return [
        Block(stream, n * RATE, rate, gain * rng.standard_normal((RATE, 1)), EPOCH + start_seconds)
        for n, gain in enumerate(gains)
    ]


class Run:
    """The outputs of a pipeline with state. A callable among the items is awaited."""

    def __init__(self, items, origin="mqtt://a", streams=("pump",), **values):
        self.outputs, self.settings = [], Settings.build_from_flat(values)
        self._items = items
        self._scope = SourceScope(origin, True, True, True, matches_stream=streams.__contains__)

    async def run_pipeline(self):
        source = self._yield_items()
        self.pipeline = create_pipeline(self.settings, asyncio.Event())
        self.pipeline.stores = open_stores({source: self._scope}, lambda: self.settings)
        await self.pipeline.run([source], [self._collect_outputs])
        assert not self.pipeline.failed
        return self

    async def _yield_items(self):
        for item in self._items:
            if callable(item):
                await item(self)
            else:
                yield item

    async def _collect_outputs(self, batches):
        async for batch in batches:
            self.outputs += batch

    async def wait_for_events(self, kind):
        async with asyncio.timeout(30):
            while not self.get_events(kind):
                await asyncio.sleep(0.01)

    def get_events(self, kind):
        return [event for output in self.outputs for event in output.events if event.type == kind]

    def get_alarm_ids(self):
        status = StreamStatus("pump")
        for output in self.outputs:
            status.apply_output(output)
        return list(status.open_alarms)


async def run_items(items, **options):
    return await Run(items, **options).run_pipeline()


async def run_until_lasting_fault(**values):
    run = await run_items(generate_blocks([1] * 20 + [3] * 30), **values)
    assert run.get_alarm_ids() == [1]
    return run


def read_stored_events(directory, kind):
    with StateReader(directory) as reader:
        ids = [stream.id for stream in reader.list_streams()]
        return [stored.record for stored in reader.read_events(ids, types=[kind])]


@pytest.mark.parametrize("model", ["ar", "tones"])
async def test_a_restart_is_a_gap_without_a_warm_up(model, caplog):
    await run_items(generate_blocks([1] * 20), model=model)
    run = await run_items(generate_blocks([1, 1, 4, 1, 1, 1], 100), model=model)
    assert [(gap.start, gap.end) for gap in run.get_events("gap")] == [(20, 100)]
    assert {status.state for status in run.get_events("status")} == {"ok"}
    assert [round(alarm.start) for alarm in run.get_events("alarm")] == [102]
    assert run.get_events("summary")[0].samples == 6 * RATE
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


async def test_a_lasting_alarm_survives_a_restart_and_recovers_after_it():
    await run_until_lasting_fault()
    faulty = await run_items(generate_blocks([3] * 10, 100))
    assert faulty.get_alarm_ids() == [1]
    assert not faulty.get_events("alarm")
    healthy = await run_items(generate_blocks([1] * 30, 200))
    assert (healthy.get_events("clear")[0].id, healthy.get_alarm_ids()) == (1, [])


async def test_an_open_event_is_suspended_and_ends_after_the_restart():
    first = await run_items(generate_blocks([1] * 20 + [4]))
    assert not first.get_events("detection")
    second = await run_items(generate_blocks([4] + [1] * 8 + [4, 1, 1], 30))
    detection = second.get_events("detection")[0]
    assert (detection.id, detection.cut_short, round(detection.start)) == (1, False, 20)
    assert [alarm.id for alarm in second.get_events("alarm")] == [2]


async def test_a_restart_of_the_sender_keeps_its_alarm():
    ended = StreamStateChange("pump", ConnectionState.ENDED, 50 * RATE)
    items = [*generate_blocks([1] * 20 + [3] * 30), ended, *generate_blocks([3] * 5, 60)]
    run = await run_items(items)
    assert [alarm.id for alarm in run.outputs[-7].restored_alarms] == [1]
    assert (len(run.get_events("alarm")), run.get_events("gap")[0].end) == (1, 60)


async def test_a_slightly_different_rate_continues_the_stream():
    await run_until_lasting_fault()
    run = await run_items(generate_blocks([3] * 5, 100, rate=1003))
    assert (run.get_alarm_ids(), run.get_events("summary")[0].rate) == ([1], RATE)


async def test_another_rate_clears_the_alarms_and_continues_the_ids(caplog):
    await run_until_lasting_fault()
    run = await run_items(generate_blocks([1] * 30 + [4, 1], 100, rate=2000))
    assert [(clear.id, clear.reason) for clear in run.get_events("clear")] == [(1, "superseded")]
    assert [(alarm.id, round(alarm.start)) for alarm in run.get_events("alarm")] == [(2, 115)]
    assert "the rate changed from 1000 Hz to 2000 Hz" in caplog.text


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"max_order": 4}, "max_order changed: its model is reset"),
        ({"model": "tones"}, "model changed: its model is reset"),
        ({"band": "50-200"}, "band changed: its background is reset"),
        ({"limits": ["-99:99"]}, ""),
    ],
)
async def test_a_changed_setting_resets_only_its_stage(values, message, caplog):
    await run_until_lasting_fault()
    run = await run_items(generate_blocks([3] * 5, 100), **values)
    assert run.get_alarm_ids() == [1]
    assert message in caplog.text if message else "reset" not in caplog.text
    is_warming = "warming" in {status.state for status in run.get_events("status")}
    assert is_warming == ("band" in values)


async def test_a_saved_background_with_an_accepted_state_is_resumed(tmp_path, caplog):
    learner = Tracker(RATE, learn=True)
    learner.push(np.random.default_rng(5).standard_normal(30 * RATE))
    (tmp_path / "b.json").write_bytes(learner.background().to_json())
    background = str(tmp_path / "b.json")

    async def accept_alarms(run):
        run.pipeline.accept_alarms("pump")

    blocks = generate_blocks([1] * 5 + [3] * 65)
    first = await run_items([*blocks[:20], accept_alarms, *blocks[20:]], background=background)
    assert [clear.reason for clear in first.get_events("clear")] == ["accepted"]
    second = await run_items(generate_blocks([3] * 20, 100), background=background)
    assert not second.get_events("alarm")
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


async def test_a_sensor_that_does_not_come_back_is_absent():
    await run_items(generate_blocks([1] * 5), expect=1)
    run = await run_items([Heartbeat() for _ in range(4)], expect=1)
    assert [alarm.kind for alarm in run.get_events("alarm")] == ["absent"]
    again = await run_items([Heartbeat() for _ in range(4)], expect=1)
    assert (again.get_alarm_ids(), again.get_events("alarm")) == ([1], [])


@pytest.mark.parametrize("options", [{"origin": "mqtt://b"}, {"streams": ("fan",)}])
async def test_the_stream_of_another_source_is_left_alone(options):
    await run_until_lasting_fault()
    assert (await run_items([], **options)).outputs == []
    assert (await run_items([])).get_alarm_ids() == [1]


async def test_an_alarm_is_stored_with_its_checkpoint_before_a_sink_receives_it(state_directory):
    async def check_database(run):
        await run.wait_for_events("alarm")
        assert read_stored_events(state_directory, "alarm") == run.get_events("alarm")
        assert (await run_items([])).get_alarm_ids() == [1]

    await run_items([*generate_blocks([1] * 20 + [4]), check_database])


async def test_a_second_run_does_not_overwrite_the_state_of_a_running_one(state_directory, caplog):
    async def run_second_tracker(run):
        await run.wait_for_events("alarm")
        second = await run_items(generate_blocks([1] * 9 + [9, 1, 1], 30))
        assert second.get_events("alarm")

    await run_items([*generate_blocks([1] * 20 + [4]), run_second_tracker])
    assert "owns its state, so this run does not save it" in caplog.text
    assert [alarm.id for alarm in read_stored_events(state_directory, "alarm")] == [1]


async def test_an_accept_request_waits_for_the_next_run(state_directory):
    await run_until_lasting_fault()
    with StateReader(state_directory) as reader:
        request_id = reader.request_accept(reader.list_streams()[0].id)
        await run_items([lambda run: run.wait_for_events("clear")])
        assert reader.get_cleared_count(request_id) == 1
    assert (await run_items([])).get_alarm_ids() == []


async def test_a_damaged_checkpoint_is_named_and_ids_continue(state_directory, caplog):
    await run_until_lasting_fault()
    with closing(sqlite3.connect(state_directory / "state.db")) as database, database:
        database.execute("UPDATE checkpoints SET data = substr(data, 1, 999)")
    run = await run_items(generate_blocks([1] * 20 + [4], 100))
    (path,) = state_directory.glob("damaged-*.checkpoint")
    assert caplog.text.count(f"(its checksum is wrong), and was moved to {path}") == 1
    assert [alarm.id for alarm in run.get_events("alarm")] == [2]


@pytest.mark.parametrize("offset", [0, 4096])
async def test_a_damaged_database_is_moved_and_replaced(state_directory, caplog, offset):
    await run_until_lasting_fault()
    with (state_directory / "state.db").open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 20_000)
    await run_until_lasting_fault()
    (path,) = state_directory.glob("damaged-*.db")
    assert f"was moved to {path.name}" in caplog.text
    assert (await run_items([])).get_alarm_ids() == [1]


async def test_a_full_disk_is_reported_and_nothing_is_lost(state_directory, caplog, monkeypatch):
    page_limit, open_database = [1], StateWriter.open_database

    def open_limited_database(writer):
        connection = open_database(writer)
        connection.execute(f"PRAGMA max_page_count = {page_limit[0]}")
        return connection

    async def remove_page_limit(run):
        await run.wait_for_events("alarm")
        assert "database or disk is full; tracking continues" in caplog.text
        page_limit[0] = 10**6

    monkeypatch.setattr(StateWriter, "open_database", open_limited_database)
    run = await run_items([*generate_blocks([1] * 20 + [4]), remove_page_limit])
    assert read_stored_events(state_directory, "alarm") == run.get_events("alarm")


async def test_the_directory_is_private_and_no_state_creates_none(state_directory):
    await run_items(generate_blocks([1]), no_state=True)
    assert not state_directory.exists()
    await run_items(generate_blocks([1]))
    assert state_directory.stat().st_mode & 0o777 == 0o700
    assert [path.name for path in state_directory.iterdir()] == ["state.db"]
