import numpy as np
import pytest

from eefstream import find_tones
from eefstream.models.tones.combs import find_families
from tests.support.signals import generate_white_noise


def add_errors(frequencies):
    return frequencies + 0.02 * generate_white_noise(len(frequencies))


@pytest.mark.parametrize(
    "numbers",
    [
        (1, 2, 3),
        (3, 4, 5, 6, 7),
        (1, 3, 5, 7, 9),
        (1, 2, 3, 4, 6, 8, 10, 12),
        tuple(range(31, 41)),
        tuple(range(1, 65)),
    ],
)
def test_the_fundamental_is_the_greatest_common_divisor(numbers):
    (family,) = find_families(add_errors(50.0 * np.array(numbers)))
    assert family.fundamental == pytest.approx(50, abs=0.05)
    assert family.harmonic_numbers == numbers


@pytest.mark.parametrize("fundamentals", [(50, 60), (50, 73.3), (31.7, 50, 119.1)])
def test_each_comb_is_a_family(fundamentals):
    families = find_families(add_errors(np.unique(np.outer(fundamentals, np.arange(1, 11)))))
    assert [family.fundamental for family in families] == pytest.approx(fundamentals, abs=0.05)


@pytest.mark.parametrize("line_count", [0, 2, 3, 5, 20, 64])
def test_unrelated_lines_are_seldom_a_family(line_count):
    lines = np.random.default_rng(0).uniform(5, 1000, (300, line_count))
    assert sum(bool(find_families(row)) for row in lines) <= 3


def test_find_tones_gives_the_family_without_unrelated_tones():
    frequencies = [122.6, 183.9, 211.0, 245.2, 306.5, 433.7]
    x = np.cos(2 * np.pi * np.outer(np.arange(2000) / 1000, frequencies)).sum(axis=1)
    (family,) = find_tones(x + generate_white_noise(2000), 1000).families
    assert family.fundamental == pytest.approx(61.3, abs=0.02)
    assert family.harmonic_numbers == (2, 3, 4, 5)
