import numpy as np
import pytest

from eefstream.streams import Block
from eefstream.transforms.envelope.bearing import parse_bearing
from tests.support.envelopes import (
    BEARING,
    RATE,
    compute_revolutions,
    generate_bearing,
    generate_noise,
    list_records,
    transform_blocks,
    transform_samples,
)

OPTIONS = {"envelope": "auto", "bearing": BEARING}


def test_geometry_gives_the_published_orders_of_a_6205_bearing():
    orders = parse_bearing("balls=9,ball=7.94,pitch=39.04,angle=0")
    assert orders == pytest.approx(parse_bearing(BEARING), abs=0.001)


@pytest.mark.parametrize(
    ("name", "impact_order", "order", "load_depth"),
    [("BPFO", 3.585, 3.585, 0), ("BPFI", 5.415, 5.415, 1), ("BSF", 4.714, 2.357, 0)],
)
def test_defect_is_named_and_measured_despite_slip(name, impact_order, order, load_depth):
    samples = generate_bearing(compute_revolutions(4), 0.99 * impact_order, load_depth=load_depth)
    records = list_records(transform_samples(samples, rpm=1800, **OPTIONS))
    assert [(r.state, r.defect) for r in records] == [("appeared", name), ("final", name)]
    assert records[-1].hz == pytest.approx(0.99 * order * 30, rel=0.001)
    assert bool(records[-1].sidebands) == (name == "BPFI")


def test_impacts_at_a_shaft_harmonic_are_no_defect():
    samples = generate_bearing(compute_revolutions(4), 3)
    options = {"envelope": "auto", "bearing": "bpfo=3.05", "rpm": 1800}
    assert list_records(transform_samples(samples, **options)) == []


def test_noise_has_no_defect():
    assert list_records(transform_samples(generate_noise(60), rpm=1800, **OPTIONS)) == []


def test_defect_that_ends_is_lost():
    samples = np.append(generate_bearing(compute_revolutions(4), 3.585), generate_noise(60))
    records = list_records(transform_samples(samples, rpm=1800, **OPTIONS))
    assert [record.state for record in records] == ["appeared", "lost"]


@pytest.mark.parametrize("pulses", [None, 1, 60])
def test_defect_is_followed_through_a_run_up(pulses):
    rpm = np.linspace(1200, 2400, 8 * RATE)
    revolutions = rpm.cumsum() / 60 / RATE
    speed = rpm if pulses is None else np.sin(2 * np.pi * pulses * revolutions)
    samples = np.column_stack([speed, generate_bearing(revolutions, 5.415)])
    blocks = transform_samples(samples, 7001, rpm_channel=0, pulses=pulses, **OPTIONS)
    (final,) = list_records(blocks, "final")
    assert (final.defect, final.shaft_order) == ("BPFI", pytest.approx(5.415, rel=0.002))
    assert blocks[0].samples.shape[1] == 1


def test_bursts_shorter_than_a_segment_are_averaged():
    samples = generate_bearing(compute_revolutions(0.5), 3.585)[:, None]
    bursts = [Block("s", 600 * RATE * n, RATE, samples) for n in range(4)]
    (final,) = list_records(transform_blocks(bursts, rpm=1800, **OPTIONS), "final")
    assert final.defect == "BPFO"
