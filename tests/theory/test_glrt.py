import numpy as np
import pytest
from scipy import stats

import eefstream as ee
from tests.support.signals import generate_white_noise

X, Y = generate_white_noise((40_000, 12)), generate_white_noise((40_000, 7), seed=1)


def run_wilks_test_with_nuisance():
    """Test whether the means of two long records are 0, with their common variance unknown."""
    x = generate_white_noise((10_000, 2, 300))
    fitted, null = x.var(axis=2).mean(axis=1), (x**2).mean(axis=(1, 2))
    return ee.wilks_test(-300 * np.log(fitted), -300 * np.log(null), 2, 0.05)


@pytest.mark.parametrize(
    "run_test",
    [
        lambda: ee.mean_test(3 * X + 1, 9, mean=1, pfa=0.05),
        lambda: ee.t_test(3 * X + 1, mean=1, pfa=0.05),
        lambda: ee.f_test(X + 5, Y, pfa=0.05),
        run_wilks_test_with_nuisance,
        lambda: ee.multi_alternative_test(
            (X**2).cumsum(axis=1)[:, [0, 2, 3, 9]], [1, 3, 4, 10], 0.05, nested=True
        ),
        lambda: ee.multi_alternative_test(X**2, [1] * 12, 0.05),
    ],
    ids=["mean", "t", "F", "Wilks", "nested", "unrelated"],
)
def test_false_alarm_rate_equals_pfa(run_test):
    result = run_test()
    assert result.detected.mean() == pytest.approx(0.05, abs=0.006)
    assert np.mean(result.p_value < 0.01) == pytest.approx(0.01, abs=0.003)
    assert np.mean((result.p_value < 0.05) != result.detected) < 0.001


def test_t_and_f_agree_with_scipy():
    actual, expected = ee.t_test(X[0], mean=0.3), stats.ttest_1samp(X[0], 0.3)
    assert (actual.statistic, actual.p_value) == pytest.approx(tuple(expected), rel=1e-10)
    actual, distribution = ee.f_test(list(2 * X[0]), Y[0]), stats.f(11, 6)
    assert actual.statistic == pytest.approx(stats.tvar(2 * X[0]) / stats.tvar(Y[0]))
    assert actual.p_value == pytest.approx(2 * distribution.sf(actual.statistic))
    assert actual.threshold == pytest.approx(distribution.interval(0.99))


def test_detection_rate_matches_mean_detection_probability():
    expected = ee.mean_detection_probability(-0.7, 12, 1)
    assert ee.mean_test(X - 0.7, 1).detected.mean() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ee.t_test([1]), "at least 2"),
        (lambda: ee.t_test([0.1] * 3), "constant"),
        (lambda: ee.f_test([1, 2], [1, np.nan]), r"y\[1\] is nan"),
        (lambda: ee.f_test(X[:3], Y[:2]), "number of records"),
        (lambda: ee.mean_test([1], 1, pfa=0), "pfa"),
        (lambda: ee.wilks_test(-9, -3, 1), "swap"),
    ],
)
def test_errors_name_their_cause(call, cause):
    with pytest.raises(ee.InputError, match=cause):
        call()
