"""Exponentially embedded families of Gaussians (Kay 2005, sections II to V)."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eefstream.arrays import Floats, to_finite_floats
from eefstream.errors import check_input
from eefstream.theory.criteria import estimate_embedding
from eefstream.theory.gaussian import Gaussian, to_points
from eefstream.theory.linear import factorise_design_matrix, validate_noise_variance


class EmbeddedFamily:
    """p(x; eta) = exp(eta . T(x) - K(eta)) p0(x), with T_i = ln(p_i / p0) (eqs. 2, 6 and 8).

    In every method, `x` has shape (d,) or (points, d), and `eta` has shape (M,), with entries
    from 0 to 1 and a sum of 1 at most. For M = 1 the family is binary: `eta` is a scalar, and the
    results have no axis of length M.

    Args:
        reference: p0, in d dimensions.
        alternatives: p1 to pM, in d dimensions.

    >>> family = EmbeddedFamily(Gaussian(0, 1), Gaussian(2, 1))
    >>> family.member(0.25).mean, round(family.cumulant(0.25), 6), round(family.estimate(0.5), 6)
    (array([0.5]), -0.375, 0.25)
    """

    def __init__(self, reference: Gaussian, *alternatives: Gaussian) -> None:
        check_input(alternatives, "a family needs a reference and at least one alternative")
        is_same_dimension = all(p.mean.shape == reference.mean.shape for p in alternatives)
        check_input(
            is_same_dimension,
            f"every alternative must have the dimension of reference, {len(reference.mean)}",
        )
        self.reference, self.alternatives = reference, alternatives

    def _validate_eta(self, eta: ArrayLike) -> Floats:
        weights = np.atleast_1d(to_finite_floats(eta, "eta"))
        alternative_count = len(self.alternatives)
        check_input(
            weights.shape == (alternative_count,),
            f"eta has shape {weights.shape}: it needs {alternative_count} values",
        )
        is_in_simplex = weights.min() >= 0 and weights.sum() <= 1 + 1e-12
        check_input(
            is_in_simplex,
            f"eta must be from 0 to 1, with a sum of 1 at most, got {weights.tolist()}",
        )
        return weights

    def _unwrap_binary(self, values: Floats) -> Any:
        return values.item() if len(self.alternatives) == 1 else values

    def member(self, eta: ArrayLike) -> Gaussian:
        """Return p(x; eta). Its precision is the weighted sum of the precisions (section III)."""
        weights = self._validate_eta(eta)
        components = [
            (1 - weights.sum(), self.reference),
            *zip(weights, self.alternatives, strict=True),
        ]
        covariance = np.linalg.inv(sum(weight * p.precision for weight, p in components))
        mean = covariance @ sum(weight * p.precision @ p.mean for weight, p in components)
        return Gaussian(mean, (covariance + covariance.T) / 2)

    def _compute_statistics(self, x: ArrayLike) -> Floats:
        base = self.reference.log_density(x)
        return np.stack([p.log_density(x) - base for p in self.alternatives], axis=-1)

    def statistic(self, x: ArrayLike) -> Any:
        """Return the sufficient statistic T(x), of shape (..., M) (eq. 5)."""
        values = self._compute_statistics(x)
        return values[..., 0][()] if len(self.alternatives) == 1 else values

    def cumulant(self, eta: ArrayLike) -> float:
        """Return K(eta) = ln E0[exp(eta . T)] (eq. 4)."""
        member = self.member(eta)
        x = member.mean[None]
        unnormalised = self._compute_statistics(x) @ self._validate_eta(
            eta
        ) + self.reference.log_density(x)
        return float((unnormalised - member.log_density(x))[0])

    def log_density(self, x: ArrayLike, eta: ArrayLike) -> Any:
        """Return ln p(x; eta) (eq. 6)."""
        log_ratio = self._compute_statistics(x) @ self._validate_eta(eta) - self.cumulant(eta)
        return log_ratio + self.reference.log_density(x)

    def _compute_gradient(self, eta: ArrayLike) -> Floats:
        member = self.member(eta)
        expected_logs = np.array(
            [member.compute_expected_log_density(p) for p in self.alternatives]
        )
        return expected_logs - member.compute_expected_log_density(self.reference)

    def expected_statistic(self, eta: ArrayLike) -> Any:
        """Return the mean of T, which is K'(eta), of shape (M,) (eq. 38)."""
        return self._unwrap_binary(self._compute_gradient(eta))

    def fisher_information(self, eta: ArrayLike) -> Any:
        """Return the covariance of T, which is K''(eta), of shape (M, M) (eq. 39)."""
        member, base = self.member(eta), self.reference
        gradients = np.array(
            [p.precision @ (p.mean - member.mean) for p in (base, *self.alternatives)]
        )
        linear_terms = gradients[1:] - gradients[0]
        quadratic_terms = [
            (p.precision - base.precision) @ member.covariance for p in self.alternatives
        ]
        quadratic = 0.5 * np.einsum("iab,jba->ij", quadratic_terms, quadratic_terms)
        return self._unwrap_binary(quadratic + linear_terms @ member.covariance @ linear_terms.T)

    def divergence(self, eta: ArrayLike) -> float:
        """Return D(p(x; eta) || p0) = eta . K'(eta) - K(eta) (appendix C)."""
        return self.member(eta).divergence(self.reference)

    def estimate(self, x: ArrayLike) -> Any:
        """Return the MLE of eta from `x`, one point or independent points (appendix A)."""
        from scipy.optimize import minimize

        alternative_count = len(self.alternatives)
        statistics = self._compute_statistics(x).reshape(-1, alternative_count)
        check_input(len(statistics), "x is empty")
        mean, initial_eta = (
            statistics.mean(axis=0),
            np.full(alternative_count, 1 / (alternative_count + 1)),
        )
        scale = max(float(np.max(self.fisher_information(initial_eta))), *np.abs(mean), 1e-300)

        def project_onto_simplex(eta: Floats) -> Floats:
            return np.maximum(eta, 0) / max(np.maximum(eta, 0).sum(), 1.0)

        def compute_loss(eta: Floats) -> tuple[float, Floats]:
            eta = project_onto_simplex(eta)
            return (self.cumulant(eta) - eta @ mean) / scale, (
                self._compute_gradient(eta) - mean
            ) / scale

        simplex = {"type": "ineq", "fun": lambda eta: 1 - eta.sum()}
        options = {"bounds": [(0, 1)] * alternative_count, "constraints": simplex, "tol": 1e-16}
        return self._unwrap_binary(
            project_onto_simplex(
                minimize(compute_loss, initial_eta, method="SLSQP", jac=True, **options).x
            )
        )


class ReducedFamily:
    """The linear model x = H theta + w with theta unknown, reduced to a family in eta (eq. 23).

    ln p(x; eta) = eta x'Px / (2 s2) + (p / 2) ln(1 - eta) + ln p0(x), for 0 <= eta < 1, where P
    projects on the p columns of H. In every method, `x` has shape (samples,) or
    (records, samples), and `eta` is a scalar.

    Args:
        H: The design matrix, of shape (samples, p), with independent columns.
        noise_variance: s2, the variance of w, in units of x squared.

    >>> family = ReducedFamily([1, 1, 1, 1], noise_variance=1)
    >>> round(float(family.estimate([1, 2, 0, 1])), 6), round(family.fisher_information(0.5), 6)
    (0.75, 2.0)
    """

    def __init__(self, H: ArrayLike, noise_variance: float) -> None:
        self._basis, _ = factorise_design_matrix(H)
        self._variance = validate_noise_variance(noise_variance)
        self._sample_count, self._column_count = self._basis.shape

    @staticmethod
    def _compute_complement(eta: float) -> float:
        check_input(0 <= eta < 1, f"eta must be from 0 to below 1, got {eta}")
        return 1.0 - eta

    def member(self, eta: float) -> Gaussian:
        """Return p(x; eta), whose covariance is s2 (I + P eta / (1 - eta))."""
        unit_covariance = (
            np.eye(self._sample_count)
            + eta / self._compute_complement(eta) * self._basis @ self._basis.T
        )
        return Gaussian(np.zeros(self._sample_count), self._variance * unit_covariance)

    def statistic(self, x: ArrayLike) -> Any:
        """Return T(x) = x'Px / (2 s2) (eq. 21)."""
        return ((to_points(x, self._sample_count) @ self._basis) ** 2).sum(axis=-1) / (
            2 * self._variance
        )

    def cumulant(self, eta: float) -> float:
        """Return K(eta) = -(p / 2) ln(1 - eta) (eq. 22)."""
        return -self._column_count / 2 * math.log(self._compute_complement(eta))

    def log_density(self, x: ArrayLike, eta: float) -> Any:
        """Return ln p(x; eta) (eq. 23)."""
        energy = (to_points(x, self._sample_count) ** 2).sum(axis=-1) / self._variance
        reference = -0.5 * (energy + self._sample_count * math.log(math.tau * self._variance))
        return eta * self.statistic(x) - self.cumulant(eta) + reference

    def expected_statistic(self, eta: float) -> float:
        """Return K'(eta) = p / (2 (1 - eta))."""
        return self._column_count / (2 * self._compute_complement(eta))

    def fisher_information(self, eta: float) -> float:
        """Return K''(eta) = p / (2 (1 - eta)^2)."""
        return self.expected_statistic(eta) / self._compute_complement(eta)

    def divergence(self, eta: float) -> float:
        """Return D(p(x; eta) || p0) = eta K'(eta) - K(eta). At the MLE it is half the EEF."""
        return eta * self.expected_statistic(eta) - self.cumulant(eta)

    def estimate(self, x: ArrayLike) -> Any:
        """Return the MLE of eta from `x`, one record or independent records (eq. 29)."""
        return estimate_embedding(2 * np.mean(self.statistic(x)), self._column_count)
