import asyncio

import numpy as np

from eefstream.records import Status, Summary
from eefstream.sinks.writer import StreamWriter
from eefstream.streams import Block, Output


class RecordingWriter(StreamWriter):
    def __init__(self):
        self.calls = []

    def start_stream(self, output):
        self.calls.append(f"start {output.stream}")
        return output.stream

    def write_output(self, state, output):
        self.calls.append(f"write {state}")

    def end_stream(self, state):
        self.calls.append(f"end {state}")

    async def flush_batch(self):
        self.calls.append("flush")

    async def finish_run(self):
        self.calls.append("finish")


def create_block_output(stream):
    return Output(stream, [], Block(stream, 0, 100.0, np.zeros((10, 1))))


def create_stalled_output(stream):
    return Output(stream, [Status(0.0, "stalled", stream=stream)])


def create_summary_output(stream):
    return Output(stream, [Summary(100.0, 10, 0, 0, 0, 0, stream=stream)])


def record_calls(batches, requires_block=False):
    async def generate_batches():
        for batch in batches:
            yield batch

    writer = RecordingWriter()
    writer.requires_block = requires_block
    asyncio.run(writer(generate_batches()))
    return ", ".join(writer.calls)


def test_interleaved_streams_have_separate_states():
    first_batch = [create_block_output("a"), create_block_output("b")]
    second_batch = [create_summary_output("a"), create_summary_output("b")]
    assert record_calls([first_batch, second_batch]) == (
        "start a, write a, start b, write b, flush, write a, end a, write b, end b, flush, finish"
    )


def test_a_stream_restarts_after_its_end_but_not_after_a_stall():
    block = create_block_output("a")
    batch = [block, create_stalled_output("a"), block, create_summary_output("a"), block]
    assert record_calls([batch]) == (
        "start a, write a, write a, write a, write a, end a, start a, write a, flush, finish"
    )


def test_a_stream_without_samples_ends_without_a_summary():
    batch = [create_stalled_output("a"), Output("a", [])]
    assert record_calls([batch]) == "start a, write a, write a, end a, flush, finish"


def test_requires_block_skips_the_outputs_before_the_first_block():
    batch = [create_stalled_output("a"), create_summary_output("b"), create_block_output("a")]
    assert record_calls([batch], requires_block=True) == "start a, write a, flush, finish"
