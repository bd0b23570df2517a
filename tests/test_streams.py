import numpy as np

from eefstream.streams import Block, format_iso_time

BLOCK = Block("a", 10, 100, np.arange(12).reshape(4, 3), names=("x", "y", "z"))


def test_repeated_selection_keeps_the_source_numbers_and_names():
    block = BLOCK.take_channels([2, 1]).take_channels([0])
    assert (block.get_channel_number(0), block.names) == (2, ("z",))
    assert block.samples[:, 0].tolist() == [2, 5, 8, 11]


def test_dropping_a_channel_renumbers_the_others_unless_they_were_selected():
    assert BLOCK.drop_channel(0).get_channel_number(0) == 0
    assert BLOCK.take_channels([1, 2]).drop_channel(0).get_channel_number(0) == 2


def test_a_slice_keeps_the_sample_index():
    block = BLOCK.slice_samples(1, 10)
    assert (block.index, block.end) == (11, 14)


def test_iso_time_needs_a_representable_epoch():
    assert format_iso_time(86400, 0.5) == "1970-01-02T00:00:00.500000Z"
    assert format_iso_time(None, 0) is None
    assert format_iso_time(1e15, 0) is None
