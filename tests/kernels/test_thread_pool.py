import pytest

from eefstream.kernels.thread_pool import map_channel_ranges


@pytest.mark.parametrize("part_count", [1, 2, 3, 7])
def test_ranges_cover_each_channel_once_in_order(part_count):
    ranges = map_channel_ranges(range, 7, part_count)
    assert len(ranges) == part_count
    assert [channel for channels in ranges for channel in channels] == list(range(7))


def test_error_is_raised_after_the_other_ranges_finish():
    finished = []

    def process_range(start, stop):
        if start == 0:
            raise ValueError("first range")
        finished.append(start)

    with pytest.raises(ValueError, match="first range"):
        map_channel_ranges(process_range, 3, 3)
    assert sorted(finished) == [1, 2]
