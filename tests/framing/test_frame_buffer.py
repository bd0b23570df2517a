import numpy as np
import pytest

from eefstream.framing.frame_buffer import FrameBuffer


@pytest.mark.parametrize("channel_count", [1, 3, 9])
@pytest.mark.parametrize(("hop", "block_length"), [(7, 5), (16, 300), (100, 33)])
def test_windows_are_the_samples_at_each_hop(channel_count, hop, block_length):
    x = np.arange(900.0 * channel_count).reshape(-1, channel_count)
    buffer, windows = FrameBuffer(channel_count, 40, hop, history=16), []
    for start in range(0, len(x), block_length):
        block = x[start : start + block_length]
        frame_count = buffer.count_frames_after(len(block))
        assert buffer.append_samples(block)
        if frame_count:
            windows += list(buffer.get_windows(frame_count).transpose(1, 2, 0).copy())
            buffer.advance_frames(frame_count)
    np.testing.assert_array_equal(windows, [x[i : i + 40] for i in range(0, 861, hop)])


def test_past_samples_stop_at_a_gap():
    x = np.arange(64.0)[:, None]
    x[30] = np.inf
    buffer = FrameBuffer(1, 64, 16, history=8)
    assert not buffer.append_samples(x)
    assert buffer.get_samples_before(35, 20, channel=0).tolist() == [31, 32, 33, 34]
