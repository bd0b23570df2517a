"""Samples and helpers that the tests of file formats share."""

import numpy as np
import soundfile

from eefstream.formats.registry import read_file_blocks
from eefstream.setting_groups import InputSettings
from eefstream.streams import Block
from tests.support.signals import generate_white_noise

SAMPLES = (generate_white_noise((50_000, 2)) * 3000).round() / 32768


def read_blocks(path, **options):
    items = read_file_blocks(path, "a", InputSettings(**options))
    return [item for item in items if isinstance(item, Block)]


def read_samples(path, **options):
    return np.concatenate([block.samples for block in read_blocks(path, **options)])


def write_flac_without_length(path):
    soundfile.write(path, SAMPLES, 8000)
    content = bytearray(path.read_bytes())
    content[22:26] = bytes(4)  # the sample count in STREAMINFO
    path.write_bytes(content)


def read_timeline(path, **options):
    """Return the samples at their indices, with NaN in gaps."""
    blocks = list(read_file_blocks(path, "a", InputSettings(**options)))
    timeline = np.full((blocks[-1].end, blocks[0].samples.shape[1]), np.nan)
    for block in blocks:
        timeline[block.index : block.end] = block.samples
    return timeline
