"""A Gaussian density, for the embedded families and for priors."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eefstream.arrays import Floats, to_finite_floats
from eefstream.errors import InputError, check_input


def compute_cholesky_factor(values: ArrayLike, name: str) -> Floats:
    """Return the lower Cholesky factor of the matrix `values`. Errors call it `name`."""
    matrix = np.atleast_2d(to_finite_floats(values, name))
    check_input(
        matrix.shape == (len(matrix),) * 2, f"{name} must be square, got shape {matrix.shape}"
    )
    asymmetry = np.abs(matrix - matrix.T).max()
    check_input(asymmetry <= 1e-8 * np.abs(matrix).max(), f"{name} must be symmetric")
    try:
        return np.linalg.cholesky(matrix).astype(np.float64)
    except np.linalg.LinAlgError:
        raise InputError(f"{name} must be positive definite") from None


def to_points(x: ArrayLike, dimension: int) -> Floats:
    """Return `x` with shape (..., `dimension`). If `dimension` is 1, `x` may omit that axis."""
    array = to_finite_floats(x, "x")
    array = array[..., None] if dimension == 1 and array.shape[1:][-1:] != (1,) else array
    check_input(
        array.shape[-1:] == (dimension,),
        f"x has shape {array.shape}: its last axis must be {dimension}",
    )
    return array


class Gaussian:
    """N(mean, covariance) in d dimensions.

    Args:
        mean: Shape (d,), or a scalar for d = 1.
        covariance: A positive definite matrix (d, d), its diagonal (d,), or one common variance.

    >>> Gaussian(1.0, 1.0).divergence(Gaussian(0.0, 1.0))
    0.5
    """

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        self.mean = np.atleast_1d(to_finite_floats(mean, "mean"))
        dimension, covariance_array = len(self.mean), to_finite_floats(covariance, "covariance")
        check_input(
            self.mean.ndim == 1
            and dimension
            and covariance_array.shape in ((), (dimension,), (dimension, dimension)),
            f"mean has shape {self.mean.shape} and covariance {covariance_array.shape}: "
            "they do not match",
        )
        self.covariance = (
            covariance_array if covariance_array.ndim == 2 else covariance_array * np.eye(dimension)
        )
        self.whitener = np.linalg.inv(compute_cholesky_factor(self.covariance, "covariance"))
        self.precision = self.whitener.T @ self.whitener
        self._log_peak = np.log(np.diag(self.whitener)).sum() - dimension / 2 * math.log(math.tau)

    def log_density(self, x: ArrayLike) -> Any:
        """Return ln p(x), of shape (...), for the points `x` of shape (..., d)."""
        whitened = (to_points(x, len(self.mean)) - self.mean) @ self.whitener.T
        return self._log_peak - 0.5 * (whitened * whitened).sum(axis=-1)

    def compute_expected_log_density(self, other: "Gaussian") -> float:
        """Return the expectation, under this density, of the log-density of `other`."""
        check_input(
            other.mean.shape == self.mean.shape,
            f"other has dimension {len(other.mean)}, expected {len(self.mean)}",
        )
        trace = np.vdot(other.precision, self.covariance)
        return float(other.log_density(self.mean[None])[0] - 0.5 * trace)

    def divergence(self, other: "Gaussian") -> float:
        """Return the Kullback-Leibler divergence D(self || `other`), in nats."""
        return self.compute_expected_log_density(self) - self.compute_expected_log_density(other)

    def __repr__(self) -> str:
        return f"Gaussian(mean={self.mean!r}, covariance={self.covariance!r})"
