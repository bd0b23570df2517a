"""Which targets receive `clear` and `trend` records, and `limit` and `absent` detections."""

import asyncio
import csv
from contextlib import ExitStack

import numpy as np

from eefstream import Tracker
from eefstream.records import Clear, Trend
from eefstream.settings import Settings
from eefstream.sinks.registry import open_sinks
from eefstream.streams import Block, Output
from tests.support.commands import parse_records
from tests.support.mqtt import listen_on_topic
from tests.support.records import create_detection

EVENTS = [
    create_detection("limit", value_after=95.0, stream="a"),
    create_detection("absent", stream="a"),
    Clear(id=1, t=2.0, reason="accepted", stream="a"),
    Trend(t=2.0, start=0.0, mean=0.0, minimum=-1.0, maximum=1.0, rms=0.5, stream="a"),
]


async def write_events(*targets):
    async def generate_batches():
        block = Block("a", 0, 100.0, np.zeros((1000, 1)))
        yield [Output("a", [], block, Tracker(100).push(block.samples)), Output("a", EVENTS)]

    with ExitStack() as exit_stack:
        for sink in open_sinks(list(targets), Settings(), asyncio.Event(), exit_stack):
            await sink(generate_batches())


def test_each_file_target_writes_only_the_records_that_it_can_represent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    asyncio.run(
        write_events("a.jsonl", "a.csv", "raven:raven.txt", "audacity:labels.txt", "clips:clips")
    )
    records = parse_records((tmp_path / "a.jsonl").read_text())
    assert [record["type"] for record in records] == ["detection", "detection", "clear", "trend"]
    assert [path.name for path in (tmp_path / "clips").iterdir()] == [records[0]["clip"]]
    assert "clip" not in records[1]
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row["kind"] or row["reason"] for row in rows] == ["limit", "absent", "accepted"]
    assert "rms" not in rows[0]
    selections = csv.DictReader((tmp_path / "raven.txt").read_text().splitlines(), delimiter="\t")
    assert [row["Annotation"] for row in selections] == ["limit", "absent"]
    label_lines = (tmp_path / "labels.txt").read_text().splitlines()[::2]
    assert [line.split()[2] for line in label_lines] == ["limit", "absent"]


def test_clear_and_trend_records_have_their_own_topics(broker):
    async def receive_topics():
        async with listen_on_topic(broker, "out/#") as wait_for_message:
            await write_events(broker.get_url("out"))
            return {message.topic.value for message in await wait_for_message("/trend")}

    assert {"out/a/clear", "out/a/trend"} <= asyncio.run(receive_topics())
