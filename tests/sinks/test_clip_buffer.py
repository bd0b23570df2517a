import numpy as np

from eefstream.records import Detection
from eefstream.sinks.clip_buffer import MAX_WAV_CHANNELS, ClipBuffer
from eefstream.streams import Block, Output


def create_detection(start, end, channels):
    return Detection(1, start, end, "level_up", 2.0, 0.0, channels, stream="a")


def test_above_the_wav_channel_limit_a_clip_has_the_detections_source_channels():
    numbers = tuple(range(10, 11 + MAX_WAV_CHANNELS))
    samples = np.tile(np.array(numbers, float), (20, 1))
    block = Block("a", 0, 10.0, samples, channel_numbers=numbers)
    output = Output("a", [create_detection(0.5, 1.0, [10, numbers[-1]])], block)
    (clip,) = ClipBuffer(10.0, window=2, margin_seconds=0).add_output(output)
    assert clip.extract_block().samples.tolist() == [[10, numbers[-1]]] * 5
    assert clip.extract_block().channel_numbers == (10, numbers[-1])


def test_a_clip_waits_for_its_margin_and_has_zeros_for_lost_samples():
    buffer = ClipBuffer(10.0, window=2, margin_seconds=0.5)
    first_block, second_block = (Block("a", index, 10.0, np.ones((10, 1))) for index in (0, 12))
    assert buffer.add_output(Output("a", [create_detection(0.8, 1.0, [0])], first_block)) == []
    (clip,) = buffer.add_output(Output("a", [], second_block))
    assert clip.extract_block().samples[:, 0].tolist() == [1] * 7 + [0] * 2 + [1] * 3
