import numpy as np
import pytest

from eefstream import InputError, Tracker, select_order
from eefstream.theory.thresholds import compute_eef_threshold
from tests.support.signals import (
    KAY_AR4,
    build_resonant_filter,
    compute_lstsq_variances,
    fit_least_squares,
    generate_ar_process,
    generate_white_noise,
    get_recording_path,
)


def test_scores_are_equation_32_and_the_highest_wins():
    x = generate_ar_process(KAY_AR4, 300)
    selection = select_order(x, max_order=8)
    glr, k = selection.glr[1:], np.arange(1, 9)
    np.testing.assert_allclose(selection.variances, compute_lstsq_variances(x, 8), rtol=1e-9)
    np.testing.assert_allclose(selection.scores[1:], glr - k * (np.log(glr / k) + 1))
    assert selection.order == selection.scores.argmax() == 4
    np.testing.assert_allclose(selection.coefficients, fit_least_squares(x, 4)[2], rtol=1e-8)


@pytest.mark.parametrize(
    ("rule", "penalty"), [("mdl", np.log(40)), ("bic", np.log(40)), ("aic", 2)]
)
def test_mdl_and_aic_minimise_their_criteria(rule, penalty):
    records = generate_ar_process(KAY_AR4, 40, records=(30,))
    criteria = [
        40 * np.log(compute_lstsq_variances(x, 10)) + penalty * np.arange(11) for x in records
    ]
    selection = select_order(records, 10, rule)
    np.testing.assert_array_equal(selection.order, np.argmin(criteria, axis=1))
    np.testing.assert_array_equal(selection.order, selection.scores.argmax(axis=1))


@pytest.mark.parametrize(("n", "demean", "share"), [(30, False, 0.92), (100, True, 0.98)])
def test_kays_process_is_order_four(n, demean, share):
    orders = select_order(generate_ar_process(KAY_AR4, n, records=(4000,)), 10, demean=demean).order
    assert (orders == 4).mean() >= share


@pytest.mark.parametrize(("n", "max_order"), [(30, 10), (100, 10), (1024, 32)])
def test_white_noise_is_order_zero_as_often_as_stated(n, max_order):
    selection = select_order(generate_white_noise((10_000, n)), max_order)
    assert 0.006 < (selection.order > 0).mean() < 0.015
    np.testing.assert_array_equal(selection.order, selection.scores.argmax(axis=1))


def test_the_bare_rule_never_picks_order_zero():
    assert select_order(generate_white_noise((200, 100)), 10, pfa=1).order.min() == 1


def test_the_threshold_matches_a_simulation_of_the_null():
    glr, k = np.cumsum(generate_white_noise((200_000, 16)) ** 2, axis=1), np.arange(1, 17)
    largest = np.where(glr > k, glr - k * (np.log(glr / k) + 1), 0).max(axis=1)
    for pfa in (0.3, 0.01, 0.001):
        crossed = (largest > compute_eef_threshold(pfa, tuple(range(1, 17)))).mean()
        assert crossed == pytest.approx(pfa, rel=0.2)


@pytest.mark.parametrize(
    ("name", "order"),
    [("sunspot.year", 9), ("sunspots_statsmodels_1700_2008", 9), ("LakeHuron", 2)],
)
def test_classic_series_have_their_published_orders(name, order):
    x = np.loadtxt(get_recording_path(f"classic/{name}.csv"), delimiter=",", skiprows=1)[:, 1]
    assert select_order(x).order == order


@pytest.mark.parametrize("demean", [True, False])
@pytest.mark.parametrize("tones", [[0.3], [0.02], [2.9], [0.3, 1.1]])
def test_clean_sines_are_exact_at_two_orders_each(tones, demean):
    x = np.sin(np.outer(np.arange(512), tones)).sum(axis=1)
    selection = select_order(x, 16, demean=demean)
    assert selection.order == selection.scores.argmax() == 2 * len(tones)
    assert selection.exact
    assert np.isfinite(selection.scores).all()
    np.testing.assert_allclose(selection.resonances(2 * np.pi), tones, rtol=1e-3)


def test_a_signal_that_needs_more_orders_is_at_the_ceiling():
    x = generate_ar_process(KAY_AR4, 500)
    assert select_order(x, 3).at_ceiling
    assert not select_order(x, 8).at_ceiling


def test_resonances_are_in_hertz():
    x = generate_ar_process(build_resonant_filter((0.98, 0.05), (0.97, 0.3)), 8000)
    update = Tracker(8000, 4096, detect=False, coefficients=True).push(x)
    np.testing.assert_allclose(update.peaks_hz[-1, :2], [400, 2400], rtol=0.02)
    assert np.isnan(update.peaks_hz[-1, 2:]).all()


def test_coefficients_are_computed_only_on_request():
    with pytest.raises(InputError, match="coefficients=True"):
        _ = Tracker(8000).push(generate_white_noise(2000)).coefficients


@pytest.mark.parametrize(
    ("x", "max_order", "cause"),
    [
        (generate_white_noise(40), 20, "at most window / 3 = 13, got 20"),
        ([1, np.nan, 2, 3], 1, r"x\[1\] is nan"),
        ([], None, "0 samples"),
        (["a", "b", "c"], None, "real numbers"),
    ],
)
def test_a_bad_record_is_named(x, max_order, cause):
    with pytest.raises(InputError, match=cause):
        select_order(x, max_order)
