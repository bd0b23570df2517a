from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from eefstream import InputError
from eefstream.states import ConnectionState
from eefstream.streams import Block, StreamStateChange
from eefstream.transforms.base import Transform
from eefstream.transforms.chain import transform_items, transform_source
from eefstream.transforms.select_channels import ChannelSelection


class OneBlockDelay(Transform):
    def __init__(self):
        self._buffered = []

    def process_block(self, block):
        outputs, self._buffered = self._buffered, [block]
        return outputs

    def flush_blocks(self):
        return self._buffered


class HalfRate(Transform):
    def process_block(self, block):
        yield replace(
            block, index=block.index // 2, rate=block.rate / 2, samples=block.samples[::2]
        )


def create_block(stream, index, channel_count=1):
    return Block(stream, index, 10, np.zeros((10, channel_count)), has_sibling_streams=True)


def test_each_stream_has_its_own_instance_which_is_flushed_at_the_end():
    blocks = [create_block(stream, index) for index in (0, 10) for stream in "ab"]
    outputs = transform_items(blocks, [OneBlockDelay, HalfRate])
    expected = [("a", 0), ("b", 0), ("a", 5), ("b", 5)]
    assert [(block.stream, block.index) for block in outputs] == expected


def test_the_final_sample_count_is_at_the_output_rate_and_includes_lost_samples():
    items = [create_block("a", 0), StreamStateChange("a", ConnectionState.ENDED, samples=30)]
    block, end = transform_items(items, [OneBlockDelay, HalfRate])
    assert (block.end, end.samples) == (5, 15)


def test_a_failure_on_one_stream_is_raised_after_the_others_complete():
    blocks = [create_block("mono", 0), create_block("stereo", 0, channel_count=2)]
    outputs = transform_items(blocks, [partial(ChannelSelection, "1")])
    assert next(outputs).stream == "stereo"
    with pytest.raises(InputError, match="failed on 1 of the streams"):
        next(outputs)


async def test_buffered_output_is_flushed_before_a_source_error_is_raised():
    async def generate_blocks():
        yield create_block("a", 0)
        raise InputError("truncated")

    outputs = transform_source(generate_blocks(), lambda _: [OneBlockDelay])
    assert (await anext(outputs)).end == 10
    with pytest.raises(InputError, match="truncated"):
        await anext(outputs)
