"""Bayesian evidence by Laplace's approximation (Lanterman 2002)."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from eefstream.arrays import Floats, to_finite_floats
from eefstream.errors import check_input
from eefstream.theory.gaussian import Gaussian, compute_cholesky_factor

Prior: TypeAlias = float | Gaussian | Callable[[Floats], float]


def laplace_evidence(log_likelihood: float, log_prior: float, information: ArrayLike) -> float:
    """Return ln p(y) = ln p(y | t) + ln p(t) + (k / 2) ln 2 pi - (1 / 2) ln det F.

    The lecture takes t as the MLE and F as the observed information there, for a prior that is
    flat by comparison. At the posterior's mode, with its curvature for F, it is exact for a
    Gaussian linear model.

    Args:
        log_likelihood: ln p(y | t), a scalar.
        log_prior: ln p(t), a scalar.
        information: F, symmetric and positive definite. Shape (k, k) for k parameters.

    In this example y = 1 is one sample of N(t, 1), and t is N(0, 1):

    >>> from scipy.stats import norm
    >>> value = laplace_evidence(norm.logpdf(1, 0.5), norm.logpdf(0.5), [[2.0]])
    >>> round(value, 6), round(float(norm.logpdf(1, 0, 2**0.5)), 6)
    (-1.515512, -1.515512)
    """
    factor = compute_cholesky_factor(information, "information")
    log_joint = to_finite_floats(log_likelihood, "log_likelihood") + to_finite_floats(
        log_prior, "log_prior"
    )
    return float(log_joint + _compute_log_volume(np.diag(factor)))


def _compute_log_volume(diagonal: Floats) -> float:
    """Return ln of (2 pi)^(k/2) / sqrt(det F), from the diagonal of a Cholesky factor of F."""
    return float(len(diagonal) / 2 * math.log(math.tau) - np.log(np.abs(diagonal)).sum())


def compute_linear_evidence(factor: Floats, projection: Floats, prior: Prior) -> float:
    """Return a linear model's log evidence, minus its maximum log-likelihood.

    `factor` (k, k) is the triangular factor of the information matrix, and `projection` (k,) is
    factor @ MLE. Only the first k dimensions of a Gaussian `prior` are used.
    """
    parameter_count = len(factor)
    if not parameter_count:
        return 0.0
    if callable(prior):
        return float(
            prior(np.linalg.solve(factor, projection).astype(float))
        ) + _compute_log_volume(np.diag(factor))
    if not isinstance(prior, Gaussian):
        check_input(0 < prior < math.inf, f"a prior variance must be above 0, got {prior}")
        prior = Gaussian(np.zeros(parameter_count), prior)
    check_input(
        len(prior.mean) >= parameter_count,
        f"the prior has {len(prior.mean)} dimensions: it needs at least {parameter_count}",
    )
    prior = Gaussian(
        prior.mean[:parameter_count], prior.covariance[:parameter_count, :parameter_count]
    )
    # A Gaussian prior is equivalent to additional rows in the least-squares problem.
    q, r = np.linalg.qr(np.vstack([factor, prior.whitener]))
    mode = np.linalg.solve(r, q.T @ np.concatenate([projection, prior.whitener @ prior.mean]))
    residual = projection - factor @ mode
    return float(prior.log_density(mode[None])[0] - residual @ residual / 2) + _compute_log_volume(
        np.diag(r)
    )
