"""Nested linear models, x = H theta + w, in white Gaussian noise."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from eefstream.arrays import Floats, to_finite_floats, to_records
from eefstream.errors import InputError, check_input
from eefstream.theory.evidence import Prior, compute_linear_evidence
from eefstream.theory.selection import ModelSelection
from eefstream.theory.thresholds import compute_eef_threshold, compute_regression_threshold

_RANK_TOLERANCE = 1e-12  # minimum relative norm of a column's orthogonal component
_RESIDUAL_FLOOR = 1e-28  # rounding error of the residual energy, relative to energy * sqrt(N)


def validate_noise_variance(noise_variance: float) -> float:
    """Return `noise_variance` as a float, or raise `InputError` unless positive and finite."""
    check_input(
        0 < noise_variance < math.inf, f"noise variance must be above 0, got {noise_variance}"
    )
    return float(noise_variance)


def factorise_design_matrix(
    H: ArrayLike, column_names: list[str] | None = None
) -> tuple[Floats, Floats]:
    """Return Q (samples, columns) and R (columns, columns) of `H` = QR.

    A linearly dependent column raises `InputError` with its entry of `column_names`, or its label.
    """
    matrix = to_finite_floats(H, "H")
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    check_input(
        matrix.ndim == 2 and matrix.size, f"H must be samples x columns, got shape {matrix.shape}"
    )
    row_count, column_count = matrix.shape
    check_input(
        row_count >= column_count,
        f"H has {row_count} rows, which are too few for its {column_count} columns",
    )
    column_scales = np.abs(matrix).max(axis=0)
    q, r = np.linalg.qr(matrix / np.where(column_scales, column_scales, 1.0))
    for column in np.flatnonzero(np.abs(np.diag(r)) <= _RANK_TOLERANCE * np.linalg.norm(r, axis=0)):
        labels = getattr(H, "columns", range(column_count))
        name = column_names[column] if column_names else f"column {list(labels)[column]!r} of H"
        raise InputError(
            f"{name} is zero or linearly dependent on the preceding columns: remove it"
        )
    return q, r * column_scales


@dataclass(frozen=True)
class DesignMatrix:
    """H = QR. Order i has the first `fixed_column_count` + i * `columns_per_order` columns."""

    q: Floats
    r: Floats
    fixed_column_count: int = 0
    columns_per_order: int = 1


class LinearSelection(ModelSelection):
    """The result of `select_linear`: a `ModelSelection` with the least-squares fit."""

    def __init__(
        self,
        records: Floats,
        design: DesignMatrix,
        noise_variance: float | None,
        rule: str,
        pfa: float,
        prior: Prior | None,
    ) -> None:
        (sample_count, column_count), record_length = design.q.shape, records.shape[-1]
        check_input(
            record_length == sample_count,
            f"x has {record_length} samples per record, and H has {sample_count} rows",
        )
        check_input(
            noise_variance is not None or sample_count > column_count + 1,
            f"{sample_count} samples are too few for {column_count} columns "
            "and an unknown noise variance",
        )
        check_input(
            np.abs(records).max(initial=0) < 1e150,
            "x must be below 1e150 in magnitude: scale it down",
        )
        self._design, self._prior = design, prior
        self._column_counts = column_counts = np.arange(
            design.fixed_column_count, column_count + 1, design.columns_per_order
        )
        self._projections = records @ design.q
        # Accumulated from the smallest residual, because subtraction from the total would cancel.
        residual = records - self._projections @ design.q.T
        energies = [self._projections**2, np.einsum("...n,...n", residual, residual)[..., None]]
        residual_energies = np.concatenate(energies, axis=-1)[..., ::-1].cumsum(axis=-1)[..., ::-1]
        floor = _RESIDUAL_FLOOR * math.sqrt(sample_count) * residual_energies[..., :1] + 1e-300
        self.variances = np.maximum(residual_energies[..., column_counts], floor) / sample_count
        """The mean square of each order's residual."""
        if noise_variance is None:
            self._noise_variances = self.variances
            glr = sample_count * np.log(self.variances[..., :1] / self.variances[..., 1:])
        else:
            noise_variance = validate_noise_variance(noise_variance)
            self._noise_variances = np.full_like(self.variances, noise_variance)
            first, step = design.fixed_column_count, design.columns_per_order
            explained_energies = (self._projections[..., first:] ** 2).cumsum(axis=-1)
            glr = explained_energies[..., step - 1 :: step] / noise_variance
        dimensions = tuple((column_counts[1:] - design.fixed_column_count).tolist())
        if pfa == 1:
            threshold = None
        elif noise_variance is None:
            threshold = compute_regression_threshold(
                pfa, dimensions, sample_count, design.fixed_column_count
            )
        else:
            threshold = compute_eef_threshold(pfa, dimensions)
        super().__init__(glr, np.array(dimensions, float), sample_count, rule, threshold)

    def _compute_scores(self, rule: str) -> Floats | None:
        r, column_counts = self._design.r, self._column_counts
        if rule == "cme":
            log_determinants = np.append(0, 2 * np.log(np.abs(np.diag(r))).cumsum())[column_counts]
            corrections = (
                column_counts * np.log(math.tau * self._noise_variances) - log_determinants
            )
        elif rule == "laplace" and self._prior is not None:
            corrections = np.zeros_like(self._noise_variances)
            for index in np.ndindex(corrections.shape):
                k, noise_std = column_counts[index[-1]], math.sqrt(self._noise_variances[index])
                projection = self._projections[index[:-1]][:k] / noise_std
                corrections[index] = 2 * compute_linear_evidence(
                    r[:k, :k] / noise_std, projection, self._prior
                )
        else:
            return super()._compute_scores(rule)
        return self._glr + corrections[..., 1:] - corrections[..., :1]

    def criteria(self) -> dict[str, Floats]:
        """Return the residual variance, the GLR and each rule's score. Higher scores are better."""
        return {"variance": self.variances} | super().criteria()

    @cached_property
    def _selected_projections(self) -> Floats:
        """The projections on Q, with zeros for the columns beyond the selected order."""
        counts = np.asarray(self._column_counts[self.order])[..., None]
        return self._projections * (np.arange(len(self._design.r)) < counts)

    def _solve_coefficients(self, r: Floats) -> Floats:
        if self._selected_projections.ndim > 1:
            return np.linalg.solve(r, self._selected_projections.T).T.astype(np.float64)
        k = self._column_counts[self.order]
        return np.linalg.solve(r[:k, :k], self._selected_projections[:k]).astype(np.float64)

    @property
    def coefficients(self) -> Floats:
        """Theta of the selected model. For many records: (records, columns), zero-padded."""
        return self._solve_coefficients(self._design.r)

    @property
    def fitted(self) -> Floats:
        """H theta of the selected model, with the shape of x."""
        return self._selected_projections @ self._design.q.T


def select_linear(
    x: ArrayLike,
    H: ArrayLike,
    noise_variance: float | None = None,
    rule: str = "eef",
    pfa: float = 0.01,
    *,
    prior: Prior | None = None,
) -> LinearSelection:
    """Select how many leading columns of H to keep in the model x = H theta + w.

    With P the projection on i columns, l = x'Px / noise_variance (Kay 2005, eq. 30), or
    l = N ln(x'x / x'(I - P)x) if that is unknown (eq. 33).

    Args:
        x: Shape (samples,) or (records, samples).
        H: The design matrix, of shape (samples, columns), with independent columns.
        noise_variance: The variance of w, in units of x squared, or None to estimate it.
        rule: "eef", "mdl" (or "bic"), "aic", "cme" or "laplace".
        pfa: The order is 0 unless the largest EEF exceeds a threshold that noise exceeds with
            this probability. `pfa=1` is the paper's rule, which never selects order 0.
        prior: The prior on theta, which "laplace" requires: the variance of each coefficient, a
            `Gaussian`, or a function that returns the log-density of a coefficient vector.

    >>> n = np.arange(40)
    >>> x = 0.4 * n + 0.1 * n**2 + np.random.default_rng(0).normal(0, 10, 40)
    >>> select_linear(x, np.vander(n, 8, increasing=True), noise_variance=100).order
    3
    """
    return LinearSelection(
        to_records(x), DesignMatrix(*factorise_design_matrix(H)), noise_variance, rule, pfa, prior
    )
