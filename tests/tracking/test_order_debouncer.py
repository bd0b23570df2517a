import numpy as np
import pytest

from eefstream import Tracker
from tests.support.signals import (
    KAY_AR4,
    build_resonant_filter,
    collect_events,
    filter_events,
    generate_ar_process,
)


def find_order_changes(x, **options):
    return filter_events(
        collect_events(Tracker(8000, 1024, detect=False, **options), x), "order_change"
    )


@pytest.mark.parametrize("seed", range(10))
def test_each_real_change_is_one_order_change(seed):
    filters = (
        build_resonant_filter((0.9, 0.1)),
        build_resonant_filter((0.9, 0.07), (0.85, 0.22), (0.9, 0.4)),
        KAY_AR4,
    )
    parts = [generate_ar_process(a, 80_000, 3 * seed + i) for i, a in enumerate(filters)]
    changes = find_order_changes(np.concatenate(parts))
    assert [(change.previous, change.order) for change in changes] == [(None, 2), (2, 6), (6, 4)]
    np.testing.assert_allclose([change.t for change in changes], [0, 10, 20], atol=0.5)


@pytest.mark.parametrize("a", [[1], [1, -0.3, 0.07], [1, -0.09], KAY_AR4])
def test_a_steady_signal_changes_no_order_even_in_a_near_tie(a):
    assert len(find_order_changes(generate_ar_process(a, 8000 * 600))) == 1


def test_a_short_stream_still_reports_its_order():
    assert [change.order for change in find_order_changes(generate_ar_process(KAY_AR4, 1500))] == [
        4
    ]


def test_noise_whose_order_spreads_widely_changes_no_order():
    noise = np.random.default_rng(0).standard_normal(8000 * 300)
    taps = np.random.default_rng(1).standard_normal(40) * 0.25 * 0.93 ** np.arange(40)
    envelope = np.repeat(np.random.default_rng(2).lognormal(0, 0.5, len(noise) // 400), 400)
    samples = envelope * np.convolve(noise, [1, *taps], "same")
    update = Tracker(8000, detect=False).push(samples)
    assert np.subtract(*np.percentile(update.order, [95, 5])) > 10
    assert sum(event.type == "order_change" for event in update.events) == 1
