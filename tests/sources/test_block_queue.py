import asyncio

import numpy as np

from eefstream import Tracker
from eefstream.pipeline import Pipeline
from eefstream.sources import block_queue
from eefstream.sources.audio import AudioSequencer
from eefstream.sources.block_queue import BlockQueue
from eefstream.states import ConnectionState
from eefstream.streams import Block, StreamStateChange
from tests.support.signals import filter_events, generate_white_noise


async def track_queue(queue, on_finish=lambda: None):
    events, stop = [], asyncio.Event()

    async def collect_events(outputs):
        async for batch in outputs:
            events.extend(event for output in batch for event in output.events)

    source = queue.drain_items(asyncio.sleep(0), lambda _: None, on_finish, stop)
    await Pipeline(lambda block: Tracker(block.rate, name=block.stream), stop).run(
        [source], [collect_events]
    )
    return events


async def test_a_full_queue_drops_blocks_and_every_sample_is_counted(monkeypatch):
    monkeypatch.setattr(block_queue, "MAX_QUEUE_BYTES", 100_000)
    queue, names = BlockQueue(), [f"topic {n}" for n in range(20)]
    for index in range(0, 50_000, 1000):
        for name in names:
            queue.put_item(Block(name, index, 8000, generate_white_noise((1000, 1), index)))
    for name in names:
        queue.put_item(StreamStateChange(name, ConnectionState.ENDED, 50_000))
    summaries = filter_events(await track_queue(queue), "summary")
    assert [s.samples + s.lost_samples for s in summaries] == [50_000] * 20
    assert 0 < sum(s.samples for s in summaries) <= 100_000 / 8


async def test_an_overflow_flag_is_a_counted_gap_and_no_alarm():
    queue = BlockQueue()
    sequencer = AudioSequencer("audio", 8000, queue)
    for block_index, samples in enumerate(np.split(generate_white_noise((80_000, 1)) + 50, 1000)):
        if not 600 <= block_index < 605:
            sequencer.add_samples(samples, block_index / 100, has_overflowed=block_index == 605)
    events = await track_queue(queue, sequencer.end_stream)
    assert [(gap.start, gap.end) for gap in filter_events(events, "gap")] == [(6.0, 6.05)]
    assert (events[-1].lost_samples, events[-1].detections) == (400, 0)


async def test_blocks_on_both_sides_of_a_clock_step_are_not_joined():
    queue, stop = BlockQueue(), asyncio.Event()
    for index, epoch in enumerate([5.0, 5.0, 65.0]):
        queue.put_item(Block("topic", index, 1.0, generate_white_noise((1, 1)), epoch=epoch))
    stop.set()
    items = queue.drain_items(stop.wait(), lambda now: None, lambda: None, stop)
    assert [(block.end, block.epoch) async for block in items] == [(2, 5.0), (3, 65.0)]
