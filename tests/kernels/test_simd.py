import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numba.extending import overload
from numpy.testing import assert_allclose, assert_array_equal

from eefstream.kernels import logarithms, simd
from eefstream.kernels.jit import compile_kernel
from eefstream.kernels.simd import LANES, LANES32, allocate_lanes, get_pointer, store_lanes

LANE_COUNTS = {"f8": LANES, "f4": LANES32}


@pytest.fixture(params=list(LANE_COUNTS))
def dtype(request):
    return request.param


@pytest.fixture
def lane_count(dtype):
    return LANE_COUNTS[dtype]


def load_vector(array, row):
    """In a kernel, return vector `row` of `array`, with the array's element type."""


@overload(load_vector)
def overload_load_vector(array, row):
    if array.dtype == numba.float32:
        return lambda array, row: simd.load_lanes32(array, row * LANES32)
    return lambda array, row: simd.load_lanes(array, row * LANES)


def generate_noise(*shape, dtype="f8"):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def run_kernel(kernel, row_count, *arguments, dtype="f8"):
    output = np.full((row_count, LANE_COUNTS[dtype]), np.nan, dtype)
    kernel(output, *arguments)
    return output


@compile_kernel
def apply_arithmetic(output, operands):
    x, y, width = load_vector(operands, 0), load_vector(operands, 1), output.shape[1]
    results = (x + y, x - y, x * y, x / y, 2 - x, x / 3.0, simd.compute_sqrt(x))
    for row, value in enumerate(results):
        store_lanes(output, row * width, value)
    x += y
    x *= y
    x -= 1.0
    store_lanes(output, 7 * width, x)


def test_arithmetic_matches_numpy_and_broadcasts_scalars(dtype, lane_count):
    x, y = operands = generate_noise(2, lane_count, dtype=dtype)
    output = run_kernel(apply_arithmetic, 8, operands, dtype=dtype)
    roots = np.sqrt(np.where(x < 0, np.nan, x))
    assert_array_equal(output[:7], [x + y, x - y, x * y, x / y, 2 - x, x / 3, roots])
    # The result may be a fused multiply-add.
    assert_allclose(output[7], (x + y) * y - 1, atol=4 * np.finfo(dtype).eps)


@compile_kernel
def apply_comparisons(output, x_values, y_values):
    x, y, width = load_vector(x_values, 0), load_vector(y_values, 0), output.shape[1]
    masks = (x > y, x < y, x == y, (x > 0) & (x > y), (x < y) | (x == y))
    for row in range(len(masks)):
        store_lanes(output, row * width, simd.select_lanes(masks[row], 1.0, 0.0))
    store_lanes(output, 5 * width, simd.take_maximum(x, y))
    store_lanes(output, 6 * width, simd.take_minimum(x, y))


def test_comparisons_and_extrema_match_numpy_with_nan(dtype, lane_count):
    x = np.resize(np.array([1, -2, 3, np.nan], dtype), lane_count)
    y = np.resize(np.array([0, 5, 3, 1, -4], dtype), lane_count)
    masks = [x > y, x < y, x == y, (x > 0) & (x > y), x <= y]
    expected = [*masks, np.fmax(x, y), np.fmin(x, y)]
    assert_array_equal(run_kernel(apply_comparisons, 7, x, y, dtype=dtype), expected)


@compile_kernel
def apply_shuffles(output, operands):
    x, y, width = load_vector(operands, 0), load_vector(operands, 1), output.shape[1]
    store_lanes(output, 0, simd.take_even_lanes(x, y))
    store_lanes(output, width, simd.take_odd_lanes(x, y))
    store_lanes(output, 2 * width, simd.reverse_lanes(x))


def test_shuffles_match_slices(dtype, lane_count):
    x = generate_noise(2 * lane_count, dtype=dtype)
    expected = [x[::2], x[1::2], x[:lane_count][::-1]]
    assert_array_equal(run_kernel(apply_shuffles, 3, x, dtype=dtype), expected)


@compile_kernel
def construct_vectors(output, values):
    store_lanes(output, 0, simd.broadcast_scalar(simd.get_lane(load_vector(values, 0), 2)))
    store_lanes(output, LANES, simd.get_lane_indices())


def test_float64_constructors_match_numpy(dtype, lane_count):
    x = generate_noise(lane_count, dtype=dtype)
    expected = [np.full(LANES, x[2]), np.arange(LANES)]
    assert_array_equal(run_kernel(construct_vectors, 2, x), expected)


@compile_kernel
def construct_vectors32(output, values):
    rows = simd.allocate_lanes32(len(output))
    rows[0] = simd.broadcast_scalar32(values[2])
    rows[1] = simd.get_lane_indices32()
    rows[2] = simd.narrow_lanes(load_vector(values, 0), load_vector(values, 1))
    rows[3] = simd.load_lanes32(values, 0)
    for i in range(output.size):
        get_pointer(output, 0)[i] = get_pointer(rows, i)[0]


def test_float32_constructors_match_numpy():
    x = generate_noise(LANES32)
    expected = np.array([np.full(LANES32, x[2]), np.arange(LANES32), x, x], "f4")
    assert_array_equal(run_kernel(construct_vectors32, 4, x, dtype="f4"), expected)


@compile_kernel
def add_vectors(output, x, y):
    store_lanes(output, 0, load_vector(x, 0) + load_vector(y, 0))


@pytest.mark.parametrize("dtypes", [("f4", "f4", "f8"), ("f4", "f8", "f8"), ("f8", "f4", "f4")])
def test_mixed_element_types_are_a_typing_error(dtypes):
    with pytest.raises(TypingError):
        add_vectors(*(np.zeros(LANES32, dtype) for dtype in dtypes))


@compile_kernel
def reduce_lanes(values, threshold):
    x = load_vector(values, 0)
    return simd.sum_lanes(x), simd.find_lane_maximum(x), simd.has_any_lane(x > threshold)


def test_reductions_include_every_lane(dtype, lane_count):
    for lane in range(lane_count):
        values = generate_noise(lane_count, dtype=dtype)
        values[lane] = 10.0
        assert reduce_lanes(values, 9.0) == (pytest.approx(values.sum()), 10.0, True)
        assert not reduce_lanes(values, 10.0)[2]


@compile_kernel
def copy_unaligned(output, source):
    store_lanes(output, 1, simd.load_lanes(get_pointer(source, 1), 2))


@pytest.mark.parametrize("source_dtype", ["f8", "f4", "i2", "i4"])
def test_unaligned_load_converts_and_store_writes_only_its_lanes(source_dtype):
    source = (1000 * generate_noise(2 * LANES)).astype(source_dtype)
    expected = np.full(2 * LANES, np.nan)
    expected[1 : 1 + LANES] = source[3 : 3 + LANES]
    assert_array_equal(run_kernel(copy_unaligned, 2, source).ravel(), expected)


@compile_kernel
def apply_logarithms(exact, approximate, values, width):
    for row in range(len(values) // width):
        store_lanes(exact, row * width, logarithms.compute_log(load_vector(values, row)))
        store_lanes(approximate, row * width, logarithms.approximate_log(load_vector(values, row)))


@pytest.mark.parametrize(
    ("dtype", "max_exponent", "relative_error", "absolute_error"),
    [("f8", 300, 4e-14, 2e-5), ("f4", 37, 4e-7, 3e-5)],
)
def test_logarithms_meet_their_error_bounds(dtype, max_exponent, relative_error, absolute_error):
    wide_range = np.logspace(-max_exponent, max_exponent, 4000)
    values = np.concatenate([wide_range, np.linspace(0.5, 2, 4000)], dtype=dtype)
    exact, approximate = np.empty((2, len(values)), dtype)
    apply_logarithms(exact, approximate, values, LANE_COUNTS[dtype])
    expected = np.log(values, dtype="f8")
    assert_allclose(exact, expected, rtol=relative_error)
    assert_allclose(approximate, expected, rtol=0, atol=absolute_error)


@compile_kernel
def apply_exponential(output, values):
    for row in range(len(output)):
        store_lanes(
            output, row * output.shape[1], logarithms.approximate_exp(load_vector(values, row))
        )


def test_exponential_meets_its_error_bound_and_clamps_its_argument_at_60(dtype, lane_count):
    values = np.linspace(-70, 70, 1000 * lane_count, dtype=dtype)
    values[[0, -1]] = -np.inf, np.inf
    output = run_kernel(apply_exponential, 1000, values, dtype=dtype).ravel()
    assert_allclose(output, np.exp(values.clip(-60, 60), dtype="f8"), rtol=1e-5)


def build_transpose_kernel(allocate, width):
    @numba.njit
    def transpose_and_sum(output, matrix):
        rows = allocate(2 * width)
        for i in range(width):
            rows[i] = rows[width + i] = load_vector(matrix, i)
        simd.transpose_rows(rows)
        store_lanes(output, width * width, simd.sum_rows(rows, width))
        for i in range(width):
            store_lanes(output, i * width, rows[i])

    return transpose_and_sum


def test_transpose_and_row_sums_match_numpy(dtype, lane_count):
    allocate = {"f8": allocate_lanes, "f4": simd.allocate_lanes32}[dtype]
    kernel = build_transpose_kernel(allocate, lane_count)
    matrix = generate_noise(lane_count, lane_count, dtype=dtype)
    output = run_kernel(kernel, lane_count + 1, matrix, dtype=dtype)
    assert_array_equal(output[:-1], matrix.T)
    assert_allclose(output[-1], matrix.sum(axis=1), atol=40 * np.finfo(dtype).eps)


@compile_kernel
def gather_and_scatter(gathered, scattered, source, starts, count):
    rows = allocate_lanes(simd.pad_count(count))
    simd.gather_rows(rows, source, starts, count)
    for j in range(count):
        store_lanes(gathered, j * LANES, rows[j])
    simd.scatter_rows(get_pointer(scattered, 0), starts, rows, count)


@pytest.mark.parametrize("count", [1, LANES - 1, LANES, 2 * LANES + 3])
def test_gather_and_scatter_match_fancy_indexing(count):
    source, starts = generate_noise(40 * LANES), 37 * np.arange(LANES)[::-1] + 1
    indices = starts + np.arange(count)[:, None]
    scattered, expected = np.zeros((2, len(source)))
    expected[indices] = source[indices]
    gathered = run_kernel(gather_and_scatter, count, scattered, source, starts, count)
    assert_array_equal(gathered, source[indices])
    assert_array_equal(scattered, expected)


def test_pad_count_rounds_up_to_a_multiple_of_the_lane_count(dtype, lane_count):
    pad_count = {"f8": simd.pad_count, "f4": simd.pad_count32}[dtype]
    counts = [0, 1, lane_count, lane_count + 1]
    assert [pad_count(count) for count in counts] == [0, lane_count, lane_count, 2 * lane_count]
