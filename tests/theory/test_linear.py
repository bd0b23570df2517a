import inspect

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import stats
from statsmodels.tsa.ar_model import AutoReg

import eefstream
from eefstream import (
    Gaussian,
    InputError,
    select_linear,
    select_model,
    select_order,
    select_polynomial,
    select_sinusoids,
)
from tests.support import experiments
from tests.support.commands import run_command, run_expecting_error, run_for_records
from tests.support.signals import (
    KAY_AR4,
    fit_least_squares,
    generate_ar_process,
    generate_white_noise,
)

H = generate_white_noise((50, 5), seed=1)
X = H[:, :3] @ [2.0, -1.0, 1.5] + generate_white_noise(50)


@pytest.mark.parametrize(
    ("experiment", "length", "expected"),
    [
        ("parabola", 20, (0.26, 0.31, 0.31)),
        ("parabola", 30, (0.88, 0.88, 0.91)),
        ("parabola", 100, (1.0, 0.97, 1.0)),
        ("cosines", 100, (0.56, 0.44, 0.0)),
        ("cosines", 300, (0.84, 0.92, 0.31)),
        ("sinusoids", 100, (0.49, 0.17, 0.0)),
        ("sinusoids", 500, (0.90, 0.95, 0.56)),
        ("strong_ar", 30, (0.95, 0.44)),
        ("strong_ar", 300, (0.997, 0.95)),
        ("weak_ar", 1000, (0.94, 0.99)),
    ],
)
def test_kay_experiments_match_the_reference_probabilities(experiment, length, expected):
    accuracies = getattr(experiments, f"simulate_{experiment}")(length, 5000)
    assert tuple(accuracies.values()) == pytest.approx(expected, abs=0.025)


def test_statistics_and_coefficients_are_those_of_least_squares():
    fits = [np.linalg.lstsq(H[:, :k], X, rcond=None) for k in range(1, 6)]
    residual_energies = np.array([X @ X, *(fit[1][0] for fit in fits)])
    known, unknown = select_linear(X, H, 2.0), select_linear(X.tolist(), H.tolist())
    np.testing.assert_allclose(known.glr, (X @ X - residual_energies) / 2)
    np.testing.assert_allclose(unknown.glr, 50 * np.log(X @ X / residual_energies))
    np.testing.assert_allclose(unknown.coefficients, fits[2][0])
    assert known.order == unknown.order == unknown.scores.argmax() == 3
    batch_fit = select_linear([X, generate_white_noise(50)], H)
    np.testing.assert_allclose(batch_fit.coefficients, [[*fits[2][0], 0, 0], [0] * 5], atol=1e-12)


@pytest.mark.parametrize(("length", "variance"), [(14, 1.0), (14, None), (30, None), (200, None)])
def test_noise_selects_a_nonzero_order_with_probability_pfa(length, variance):
    orders = select_linear(
        generate_white_noise((40_000, length)), generate_white_noise((length, 6), seed=1), variance
    ).order
    assert np.mean(orders > 0) == pytest.approx(0.01, abs=0.003)


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_an_exact_fit_is_the_first_order_that_reaches_it(scale):
    assert select_linear(scale * H[:, :2] @ [1, 3], H).order == 2
    assert select_linear(np.zeros(50), H).order == 0


def test_degree_fifteen_is_accurate_on_raw_time_stamps():
    t = 1.7e9 + np.sort(np.random.default_rng(0).uniform(0, 3600, 500))
    truth = np.polynomial.Chebyshev(np.ones(16), (t[0], t[-1]))
    fit = select_polynomial(truth(t) + 1e-6 * generate_white_noise(500), t, max_degree=20)
    assert fit.degree == 15
    np.testing.assert_allclose([fit.polynomial(t), fit.fitted], [truth(t)] * 2, atol=2e-6)


def test_a_polynomial_is_the_linear_model_of_its_powers():
    t = np.arange(50.0) + 7
    x = X + 0.02 * t**2
    polynomial_fit, linear_fit = (
        select_polynomial(x, t, 4, prior=3.0),
        select_linear(x, t[:, None] ** range(5), prior=3.0),
    )
    np.testing.assert_allclose(polynomial_fit.coefficients, np.polyfit(t, x, 2)[::-1])
    for name, column in linear_fit.criteria().items():
        np.testing.assert_allclose(polynomial_fit.criteria()[name], column, rtol=1e-7)


def test_sinusoids_have_their_amplitude_and_phase_despite_a_large_offset():
    t = np.arange(999) / 500
    x = 1e6 + 2 * np.cos(2 * np.pi * 60 * t + 1) + 0.05 * generate_white_noise(999)
    fit = select_sinusoids(x, [60, 120], rate=500)
    assert (*fit.amplitudes, *fit.phases) == pytest.approx((2, 1), abs=0.01)


def test_laplace_is_the_exact_evidence_of_a_gaussian_linear_model():
    prior = Gaussian(np.arange(5) / 2, np.eye(5) + 0.5)
    exact = [
        stats.multivariate_normal.logpdf(
            X,
            H[:, :k] @ prior.mean[:k],
            H[:, :k] @ prior.covariance[:k, :k] @ H[:, :k].T + 2 * np.eye(50),
        )
        for k in range(6)
    ]
    fit = select_linear(X, H, 2.0, "laplace", prior=prior)
    np.testing.assert_allclose(fit.criteria()["laplace"], 2 * (exact - exact[0]), rtol=1e-10)
    wide_priors = [lambda theta: stats.norm.logpdf(theta, 0, 100).sum(), 1e4]
    mle_scores, mode_scores = (
        select_linear(X, H, 2.0, "laplace", prior=p).scores for p in wide_priors
    )
    np.testing.assert_allclose(mle_scores, mode_scores, atol=1e-3)


def test_select_model_matches_select_order_on_its_glr():
    ar = select_order(generate_ar_process(KAY_AR4, 100), 10)
    general = select_model(ar.glr[1:], range(1, 11), nested=True)
    np.testing.assert_allclose(general.scores[1:], ar.scores[1:])
    assert general.order == ar.order == 4
    assert general.eta[4] == pytest.approx(1 - 4 / ar.glr[4])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: select_linear([1, np.nan, 3], [1, 1, 1]), r"x\[1\] is nan"),
        (lambda: select_linear(X[:40], H), "40 samples per record, and H has 50 rows"),
        (lambda: select_linear(X[:4], H[:4]), "too few"),
        (lambda: select_linear(X, np.c_[H, H[:, 0] - H[:, 1]]), "column 5 of H"),
        (lambda: select_linear(X, H, 0), "above 0"),
        (lambda: select_linear(X, H, rule="laplace"), "needs a prior"),
        (lambda: select_linear(X, H, rule="best"), "unknown rule"),
        (lambda: select_polynomial(X, np.arange(50) % 3, 3), "t has 3 distinct values"),
        (lambda: select_sinusoids(X, [0.1, 0.2, 0.1]), "frequency 0.1 is"),
        (lambda: select_sinusoids(X, [60]), "half the rate"),
        (lambda: select_model([1, 2], [1, 2, 3]), "one for each model"),
        (lambda: select_model([1, 2], [1, 2], "bic"), "needs samples"),
    ],
)
def test_errors_name_their_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_ar_coefficients_are_those_of_statsmodels():
    x = pd.Series(generate_ar_process(KAY_AR4, 200), index=range(200))
    expected = AutoReg(x.to_numpy(), 4, trend="n").fit().params
    np.testing.assert_allclose(select_order(x, demean=False).coefficients, -expected, rtol=1e-9)


def test_pandas_dates_are_times_and_its_columns_are_named():
    x = pd.Series(X + 0.1 * np.arange(50) ** 2, pd.date_range("2026-01-01", periods=50, tz="CET"))
    assert select_polynomial(x, x.index).degree == 2
    with pytest.raises(InputError, match="column 'twice' of H"):
        select_linear(x, pd.DataFrame({"once": H[:, 0], "twice": 2 * H[:, 0]}))


def test_results_print_as_tables():
    for fit in (select_linear(X, H), select_order(generate_ar_process([1, 0, 0, 0.8], 500))):
        assert repr(fit).splitlines()[4].endswith("chosen")
        assert "<tr><th>3</th>" in fit._repr_html_()
    assert repr(select_linear([X, X], H)).split() == ["order", "records", "3", "2"]


def test_every_public_function_has_an_example():
    results = ("Background", "InputError", "Selection", "Update")
    names = [name for name in eefstream.__all__ if name not in results]
    assert [name for name in names if ">>>" not in getattr(eefstream, name).__doc__] == []


def test_every_public_theory_function_documents_each_parameter():
    members = [getattr(eefstream, name) for name in eefstream.__all__]
    undocumented = [
        f"{member.__name__}({parameter})"
        for member in members
        if member.__module__.startswith("eefstream.theory")
        for parameter in inspect.signature(member).parameters
        if f" {parameter}: " not in member.__doc__
    ]
    assert undocumented == []


def test_order_command_selects_ar_polynomial_and_sinusoid_models(tmp_path):
    t, path = np.arange(400) / 1000, tmp_path / "a.wav"
    soundfile.write(path, generate_ar_process(KAY_AR4, 400), 1000, "DOUBLE")
    (record,) = run_for_records("order", path, "--json")
    assert record["coefficients"] == pytest.approx(
        fit_least_squares(generate_ar_process(KAY_AR4, 400), 4)[2]
    )
    assert np.argmax(record["criteria"]["eef"]) == record["order"] == 4
    assert b"chosen" in run_command("order", path).stdout
    soundfile.write(path, 3 * t**2 + 0.01 * generate_white_noise(400), 1000, "DOUBLE")
    assert run_for_records("order", path, "--json", "--model", "polynomial")[0]["degree"] == 2
    soundfile.write(
        path, np.sin(2 * np.pi * 50 * t) + 0.1 * generate_white_noise(400), 1000, "DOUBLE"
    )
    assert run_for_records("order", path, "--json", "--frequencies", "50,100")[0][
        "frequencies"
    ] == [50]
    assert "--frequencies" in run_expecting_error("order", path, "--model", "sinusoids")
