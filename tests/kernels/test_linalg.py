import numpy as np
import pytest

from eefstream.kernels.jit import compile_kernel
from eefstream.kernels.linalg import compute_dot_product, factorise_cholesky, solve_cholesky
from eefstream.kernels.simd import LANES, get_pointer


@compile_kernel
def run_dot_product(first, second, count):
    return compute_dot_product(first, second, count)


@compile_kernel
def solve_system(gram, values, damping):
    factorise_cholesky(get_pointer(gram, 0), len(values), damping)
    solve_cholesky(get_pointer(gram, 0), get_pointer(values, 0), len(values))


def test_dot_product_matches_numpy():
    count = 2 * LANES + 1
    first, second = np.pad(np.random.default_rng(0).normal(size=(2, count)), [(0, 0), (0, LANES)])
    assert run_dot_product(first, second, count) == pytest.approx(first @ second)


@pytest.mark.parametrize("damping", [0.0, 0.1])
def test_cholesky_solution_matches_numpy(damping):
    matrix = np.random.default_rng(0).normal(size=(20, 5))
    gram, values = matrix.T @ matrix, np.arange(5.0)
    expected = np.linalg.solve(gram + damping * np.diag(np.diag(gram)), values)
    solve_system(gram, values, damping)
    np.testing.assert_allclose(values, expected)


def test_dependent_column_gets_a_zero_coefficient():
    values = np.array([8.0, 8.0])
    solve_system(np.full((2, 2), 4.0), values, 0.0)
    assert values.tolist() == [2.0, 0.0]
