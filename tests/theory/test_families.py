import numpy as np
import pytest

from eefstream import EmbeddedFamily, Gaussian, InputError, ReducedFamily, select_linear

P0, P1 = Gaussian([0, 0], 1), Gaussian([2, -1], [[2, 0.7], [0.7, 0.5]])
P2 = Gaussian([-1, 1], [0.4, 1.5])
AXIS, STEP = np.linspace(-14, 14, 401, retstep=True)
GRID = np.stack(np.meshgrid(AXIS, AXIS), axis=-1).reshape(-1, 2)
CASES = {
    "binary": (EmbeddedFamily(P0, P1), 0.3),
    "ternary": (EmbeddedFamily(P0, P1, P2), [0.3, 0.5]),
    "reduced": (ReducedFamily([1, 2], 1.0), 0.6),
}
parametrize_families = pytest.mark.parametrize(("family", "eta"), CASES.values(), ids=CASES)


@parametrize_families
def test_density_moments_and_divergence_match_their_integrals(family, eta):
    log_densities = family.log_density(GRID, eta)
    weights, statistic = np.exp(log_densities) * STEP**2, family.statistic(GRID)
    assert weights.sum() == pytest.approx(1, abs=1e-9)
    np.testing.assert_allclose(log_densities, family.member(eta).log_density(GRID), atol=1e-9)
    np.testing.assert_allclose(weights @ statistic, family.expected_statistic(eta))
    covariance = np.cov(statistic.T, aweights=weights, bias=True)
    np.testing.assert_allclose(covariance, family.fisher_information(eta))
    assert weights @ (log_densities - P0.log_density(GRID)) == pytest.approx(family.divergence(eta))


@parametrize_families
def test_the_pythagorean_identity_holds_at_the_mle(family, eta):
    """Eq. 45, for a truth outside the family and points that have exactly its two moments."""
    member = family.member(eta)
    truth = Gaussian(member.mean + np.array([0.05, 0.1]), 1.05 * member.covariance)
    sigma_points = np.sqrt(2) * np.linalg.cholesky(truth.covariance).T
    estimate = family.estimate(truth.mean + np.vstack([sigma_points, -sigma_points]))
    fitted = family.member(estimate)
    assert truth.divergence(fitted) > 1e-4
    divergence_sum = truth.divergence(fitted) + family.divergence(estimate)
    assert truth.divergence(P0) == pytest.approx(divergence_sum, abs=1e-6)


def test_the_mle_is_clipped_to_the_unit_interval():
    family = EmbeddedFamily(Gaussian(0, 1), Gaussian(2, 1))
    assert [family.estimate(x) for x in (-50, 1.5, 50)] == pytest.approx([0, 0.75, 1])
    assert family.cumulant(0.3) == pytest.approx(2 * (0.3**2 - 0.3))  # eq. 11


def test_the_eef_is_twice_the_divergence_of_the_reduced_family_at_its_mle():
    x, columns = [3.0, 1, 4, 1, 5], np.vander(range(5), 2)
    family, fit = ReducedFamily(columns, 2.0), select_linear(x, columns, 2.0)
    assert family.estimate(x) == pytest.approx(fit.eta[2])
    assert 2 * family.divergence(fit.eta[2]) == pytest.approx(fit.scores[2])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Gaussian([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: EmbeddedFamily(P0, Gaussian(0, 1)), "dimension"),
        (lambda: CASES["ternary"][0].member([0.7, 0.7]), "sum of 1"),
        (lambda: CASES["binary"][0].log_density([1, 2, 3], 0.5), "must be 2"),
        (lambda: CASES["reduced"][0].cumulant(1), "below 1"),
    ],
)
def test_errors_name_their_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
