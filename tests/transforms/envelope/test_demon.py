import pytest

from tests.support.envelopes import generate_noise, generate_ship, list_records, transform_samples


@pytest.mark.parametrize(
    ("rpm", "depth_by_harmonic", "blades"),
    [
        (105, {1: 0.05, 2: 0.04, 4: 0.2, 8: 0.1}, 4),
        (300, {1: 0.1, 5: 0.2}, 5),
        (720, {1: 0.05, 3: 0.2, 6: 0.1}, 3),
        (149, {2: 0.1, 3: 0.05, 4: 0.15}, 4),
        (139, {1: 0.3, 2: 0.2, 3: 0.1}, None),
        (139, {1: 0.2, 3: 0.1, 4: 0.1}, None),
    ],
)
def test_shaft_rate_is_found_and_blades_are_counted_if_one_harmonic_dominates(
    rpm, depth_by_harmonic, blades
):
    samples = generate_ship(20, rpm, depth_by_harmonic)
    records = list_records(transform_samples(samples, envelope="auto"))
    assert [(r.state, r.blades) for r in records] == [("appeared", blades), ("final", blades)]
    assert records[-1].rpm == pytest.approx(rpm, rel=0.005)


def test_noise_has_no_propeller():
    assert list_records(transform_samples(generate_noise(180), envelope="auto")) == []
