import asyncio

import numpy as np

from eefstream.streams import Block
from eefstream.transforms.pace import pace_source

SAMPLES = np.arange(1000.0)[:, None]


async def generate_blocks():
    yield Block("a", 0, 100, SAMPLES)


async def test_pacing_splits_blocks_and_preserves_every_sample():
    blocks = [block async for block in pace_source(generate_blocks(), asyncio.Event(), speed=100)]
    assert [block.index for block in blocks] == [0, 200, 400, 600, 800]
    np.testing.assert_array_equal(np.concatenate([block.samples for block in blocks]), SAMPLES)


async def test_stop_interrupts_the_wait_for_the_next_block():
    stop = asyncio.Event()
    asyncio.get_running_loop().call_soon(stop.set)
    assert [block async for block in pace_source(generate_blocks(), stop, speed=1e-6)] == []


async def test_sibling_streams_are_merged_by_time():
    async def generate_channels():
        for stream, epoch in ("Z", 1000.0), ("N", 1001.0):
            yield Block(stream, 0, 10.0, np.zeros((40, 1)), epoch, has_sibling_streams=True)

    blocks = [block async for block in pace_source(generate_channels(), asyncio.Event(), speed=50)]
    end_times = [block.epoch + block.end / block.rate for block in blocks]
    assert end_times == [1001, 1002, 1002, 1003, 1003, 1004, 1004, 1005]


async def test_time_between_sibling_streams_is_skipped():
    async def generate_channels():
        for stream, epoch in ("Z", 1e9), ("N", 2e9):
            yield Block(stream, 0, 10.0, np.zeros((10, 1)), epoch, has_sibling_streams=True)

    async with asyncio.timeout(30):
        source = pace_source(generate_channels(), asyncio.Event(), speed=50)
        assert [block.stream async for block in source] == ["Z", "N"]
