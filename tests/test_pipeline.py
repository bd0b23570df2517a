import asyncio

import pytest

from eefstream import InputError, Tracker
from eefstream.pipeline import Pipeline
from eefstream.streams import Block
from tests.support.signals import generate_white_noise

BLOCK_COUNT, BLOCK_SIZE = 20, 800


class Harness:
    """A pipeline with a source of noise that honours `stop`, and a sink that counts samples."""

    def __init__(self):
        self.stop, self.errors, self.sample_count = asyncio.Event(), [], 0
        self.pipeline = Pipeline(lambda block: Tracker(block.rate), self.stop, self.errors.append)

    async def generate_blocks(self):
        for index in range(BLOCK_COUNT):
            await asyncio.sleep(0)
            if self.stop.is_set():
                return
            yield Block("a", index * BLOCK_SIZE, 8000, generate_white_noise((BLOCK_SIZE, 1), index))

    async def count_samples(self, batches):
        async for batch in batches:
            self.sample_count += sum(len(output.block.samples) for output in batch if output.block)


def create_failing_sink(error):
    async def raise_error(_batches):
        raise error

    return raise_error


@pytest.mark.parametrize("error", [InputError("bad"), OSError("bad"), BrokenPipeError()])
async def test_a_sink_gets_everything_when_a_view_fails(error):
    harness = Harness()
    views = [create_failing_sink(error)]
    await harness.pipeline.run([harness.generate_blocks()], [harness.count_samples], views)
    assert harness.sample_count == BLOCK_COUNT * BLOCK_SIZE
    assert harness.errors == ([] if isinstance(error, BrokenPipeError) else [error])


async def test_a_bug_in_a_view_is_reported_and_raised_after_the_sink_has_everything():
    harness, views = Harness(), [create_failing_sink(KeyError("bug"))]
    with pytest.raises(KeyError, match="bug"):
        await harness.pipeline.run([harness.generate_blocks()], [harness.count_samples], views)
    assert harness.sample_count == BLOCK_COUNT * BLOCK_SIZE
    assert ["bug" in str(error) for error in harness.errors] == [True]


async def test_a_sink_gets_everything_when_another_sink_fails():
    harness = Harness()
    sinks = [create_failing_sink(OSError("full")), harness.count_samples]
    await harness.pipeline.run([harness.generate_blocks()], sinks)
    assert (harness.sample_count, harness.pipeline.failed) == (BLOCK_COUNT * BLOCK_SIZE, True)


async def test_the_run_stops_when_its_last_sink_fails_even_with_a_view():
    harness, sinks = Harness(), [create_failing_sink(OSError("full"))]
    await harness.pipeline.run([harness.generate_blocks()], sinks, [harness.count_samples])
    assert harness.sample_count < BLOCK_COUNT * BLOCK_SIZE


async def test_a_failed_view_stops_a_run_without_sinks():
    harness = Harness()
    await harness.pipeline.run([harness.generate_blocks()], [], [create_failing_sink(OSError())])
    assert harness.stop.is_set()
