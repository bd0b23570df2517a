import numpy as np
import pytest

from eefstream.formats.registry import read_file_blocks
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block


@pytest.fixture
def read_streams(tmp_path):
    """Maps a table's text to each stream's samples, with NaN in gaps, and first block."""

    def read_text(text, **settings):
        (tmp_path / "a.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        blocks_by_stream, streams = {}, {}
        for item in read_file_blocks(tmp_path / "a.csv", "a", InputSettings(**settings)):
            if isinstance(item, Block):
                blocks_by_stream.setdefault(item.stream, []).append(item)
        for name, blocks in blocks_by_stream.items():
            samples = np.full((blocks[-1].end, blocks[0].samples.shape[1]), np.nan)
            for block in blocks:
                samples[block.index : block.end] = block.samples
            streams[name] = samples, blocks[0]
        return streams

    return read_text


@pytest.fixture
def read_csv(read_streams):
    """Like `read_streams`, for a table that has one stream."""

    def read_text(text, **settings):
        (stream,) = read_streams(text, **settings).values()
        return stream

    return read_text
