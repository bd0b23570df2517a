"""Synthetic bearings and ships, and the envelope transform run on arrays."""

import numpy as np

from eefstream.settings import Settings
from eefstream.streams import Block
from eefstream.transforms.envelope.config import parse_envelope_config
from eefstream.transforms.envelope.transform import Envelope

RATE = 16_000
BEARING = "bpfo=3.585,bpfi=5.415,bsf=2.357,ftf=0.398"


def generate_noise(seconds, seed=0, rate=RATE):
    return np.random.default_rng(seed).standard_normal(round(seconds * rate))


def generate_bearing(revolutions, order, resonance_hz=3000, load_depth=0.0, rate=RATE):
    """Return noise with `order` impacts per revolution. `revolutions` is each sample's angle."""
    impacts = np.diff(np.floor(order * revolutions), prepend=0)
    impacts *= 1 + load_depth * np.cos(2 * np.pi * revolutions)
    t = np.arange(rate // 200) / rate
    response = 5 * np.exp(-t / 0.001) * np.sin(2 * np.pi * resonance_hz * t)
    noise = generate_noise(len(impacts) / rate, rate=rate)
    return np.convolve(impacts, response)[: len(impacts)] + noise


def compute_revolutions(seconds, rpm=1800, rate=RATE):
    return np.arange(round(seconds * rate)) / rate * rpm / 60


def generate_ship(seconds, rpm, depth_by_harmonic, rate=RATE):
    angles = 2 * np.pi * compute_revolutions(seconds, rpm, rate)
    modulation = sum(depth * np.cos(k * angles) for k, depth in depth_by_harmonic.items())
    return (1 + modulation) * generate_noise(seconds, rate=rate)


def transform_blocks(blocks, **settings):
    envelope = Envelope(parse_envelope_config(Settings.build_from_flat(settings)))
    outputs = [output for block in blocks for output in envelope.process_block(block)]
    return outputs + envelope.flush_blocks()


def transform_samples(samples, block_length=2**19, rate=RATE, **settings):
    block = Block("s", 0, rate, samples.reshape(len(samples), -1))
    starts = range(0, len(samples), block_length)
    return transform_blocks([block.slice_samples(i, block_length) for i in starts], **settings)


def join_samples(blocks):
    return np.concatenate([block.samples for block in blocks])


def list_records(blocks, state=None):
    return [record for block in blocks for record in block.records if state in (None, record.state)]
