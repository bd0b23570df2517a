"""SIMD vectors inside kernels: `Lanes` of LANES float64 values, or of LANES32 float32 values.

The order recursion cannot be vectorised within a frame, and LLVM will not vectorise it across
frames by itself. With this type a kernel is written as for one frame and runs for LANES.
Arithmetic is per lane, so a frame's result does not depend on its neighbours in the batch.

Constructors with the suffix 32 return float32 vectors; other functions follow their operands.
Scalar operands are cast to the element type. Mixing the two vector types is a typing error.
"""

from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from eefstream.kernels.jit import register_inline
from eefstream.kernels.numba_adapter import emit_entry_allocation
from eefstream.kernels.vector_types import (
    INLINE_OPTIONS,
    VectorType,
    emit_broadcast,
    emit_shuffle,
    find_vector_type,
    infer_lanewise,
)

Lanes: TypeAlias = Any
Pointer: TypeAlias = Any  # to scalars or to Lanes; indexed like an array, with no bounds

_VECTOR64, _VECTOR32 = VectorType(types.float64), VectorType(types.float32)

LANES, LANES32 = _VECTOR64.lane_count, _VECTOR32.lane_count
LOG2_LANES, LOG2_LANES32 = LANES.bit_length() - 1, LANES32.bit_length() - 1

_SEGMENT_BITS = 128  # a shuffle within one segment of a register is a single instruction


def _get_scalar_type(source: Any) -> Any:
    """Return the scalar type of the array or pointer type `source`."""
    return source.dtype.element if isinstance(source.dtype, VectorType) else source.dtype


def _emit_element_pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Address element `values[1]` of a pointer, or of a contiguous array taken as flat."""
    numba_type, start = signature.args[0], values[0]
    if isinstance(numba_type, types.Array):
        start = context.make_array(numba_type)(context, builder, start).data
    if isinstance(numba_type.dtype, VectorType):
        start = builder.bitcast(start, numba_type.dtype.llvm_type.element.as_pointer())
    return builder.gep(start, [values[1]], inbounds=True)


def _build_broadcast(vector_type: VectorType) -> Any:
    def broadcast_scalar(_: Any, value: Any) -> Any:
        """Return a vector with the scalar `value` in every lane."""

        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit_broadcast(context, builder, values[0], value, vector_type)

        return vector_type(value), generate_code

    return intrinsic(broadcast_scalar)


def _build_lane_indices(vector_type: VectorType) -> Any:
    def get_lane_indices(_: Any) -> Any:
        """Return 0, 1, 2 ... across the lanes."""
        indices = [float(i) for i in range(vector_type.lane_count)]
        return vector_type(), lambda *_: ir.Constant(vector_type.llvm_type, indices)

    return intrinsic(get_lane_indices)


def _build_load(vector_type: VectorType) -> Any:
    def load_lanes(_: Any, source: Any, index: Any) -> Any:
        """Return the vector at `source[index]`, converted from floats or signed integers."""
        scalar = _get_scalar_type(source)

        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            start = _emit_element_pointer(context, builder, signature, values)
            stored_type = ir.VectorType(context.get_data_type(scalar), vector_type.lane_count)
            value = builder.load(builder.bitcast(start, stored_type.as_pointer()), align=1)
            if scalar == vector_type.element:
                return value
            if isinstance(scalar, types.Integer):
                return builder.sitofp(value, vector_type.llvm_type)
            convert = builder.fpext if scalar == types.float32 else builder.fptrunc
            return convert(value, vector_type.llvm_type)

        return vector_type(source, types.intp), generate_code

    return intrinsic(load_lanes)


def _build_allocation(vector_type: VectorType) -> Any:
    def allocate_lanes(_: Any, count: Any) -> Any:
        """Allocate `count` uninitialised vectors on the stack; in registers if it is constant."""

        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if isinstance(count, types.IntegerLiteral):
                return emit_entry_allocation(builder, vector_type.llvm_type, count.literal_value)
            return builder.alloca(vector_type.llvm_type, size=values[0])

        return types.CPointer(vector_type)(count), generate_code

    return intrinsic(prefer_literal=True)(allocate_lanes)


broadcast_scalar, broadcast_scalar32 = map(_build_broadcast, (_VECTOR64, _VECTOR32))
get_lane_indices, get_lane_indices32 = map(_build_lane_indices, (_VECTOR64, _VECTOR32))
load_lanes, load_lanes32 = map(_build_load, (_VECTOR64, _VECTOR32))
allocate_lanes, allocate_lanes32 = map(_build_allocation, (_VECTOR64, _VECTOR32))


@intrinsic
def narrow_lanes(_: Any, low: Any, high: Any) -> Any:
    """Return the float64 vectors `low` and `high`, concatenated, as one float32 vector."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        joined = emit_shuffle(builder, values[0], values[1], range(LANES32))
        return builder.fptrunc(joined, _VECTOR32.llvm_type)

    return _VECTOR32(_VECTOR64, _VECTOR64), generate_code


@intrinsic
def get_pointer(_: Any, source: Any, index: Any) -> Any:
    """Return a pointer to element `index` of `source`, a contiguous array or a pointer.

    `index` counts scalars, also where `source` points to Lanes.
    """
    return types.CPointer(_get_scalar_type(source))(source, types.intp), _emit_element_pointer


@intrinsic
def store_lanes(_: Any, target: Any, index: Any, value: Any) -> Any:
    """Write `value` from `target[index]` on. `target` must have the element type of `value`."""
    vector_type = VectorType(_get_scalar_type(target))

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _emit_element_pointer(context, builder, signature, values)
        builder.store(values[2], builder.bitcast(start, values[2].type.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(target, types.intp, vector_type), generate_code


@intrinsic
def take_even_lanes(_: Any, first: Any, second: Any) -> Any:
    """Return the even lanes of `first`, then those of `second`."""
    return infer_lanewise(
        lambda b, x, y: emit_shuffle(b, x, y, range(0, 2 * x.type.count, 2)), first, second
    )


@intrinsic
def take_odd_lanes(_: Any, first: Any, second: Any) -> Any:
    """Return the odd lanes of `first`, then those of `second`."""
    return infer_lanewise(
        lambda b, x, y: emit_shuffle(b, x, y, range(1, 2 * x.type.count, 2)), first, second
    )


@intrinsic
def reverse_lanes(_: Any, value: Any) -> Any:
    """Return `value` with its lanes in reverse order."""
    return infer_lanewise(lambda b, x: emit_shuffle(b, x, x, range(x.type.count)[::-1]), value)


@intrinsic
def select_lanes(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where `mask` is set, and `if_false` in the rest."""
    return infer_lanewise(ir.IRBuilder.select, mask, if_true, if_false)


@intrinsic
def has_any_lane(_: Any, mask: Any) -> Any:
    """Return whether `mask` is set in any lane."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.lane_count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(mask), generate_code


@intrinsic
def get_lane(_: Any, value: Any, index: Any) -> Any:
    """Return lane `index` of `value` as float64."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, builder.extract_element(*values), value.element, types.float64)

    return types.float64(value, index), generate_code


@intrinsic
def _get_log2_lanes(_: Any, value: Any) -> Any:
    """Return the base-2 logarithm of the lane count of `value`, as a constant."""
    log2_lanes = value.lane_count.bit_length() - 1
    return types.intp(value), lambda context, *_: context.get_constant(types.intp, log2_lanes)


@intrinsic
def compute_sqrt(_: Any, value: Any) -> Any:
    """Return the square root of each lane of `value`."""

    def emit_sqrt(builder: Any, x: Any) -> Any:
        name = f"llvm.sqrt.v{value.lane_count}f{value.element.bitwidth}"
        function = builder.module.globals.get(name) or ir.Function(
            builder.module, ir.FunctionType(x.type, [x.type]), name
        )
        return builder.call(function, [x])

    return infer_lanewise(emit_sqrt, value)


def take_maximum(first: Any, second: Any) -> Any:
    """Return the maximum of arrays, scalars or Lanes; `second` where `first` is NaN."""
    return np.fmax(first, second)


@overload(take_maximum, jit_options=INLINE_OPTIONS, strict=False)
def _overload_maximum(first: Any, second: Any) -> Any:
    if find_vector_type(first, second):
        return lambda first, second: select_lanes(first > second, first, second)
    return lambda first, second: first if first > second else second


@register_inline
def take_minimum(first: Lanes, second: Lanes) -> Lanes:
    """Return the minimum in each lane; `second` where `first` is NaN."""
    return select_lanes(first < second, first, second)


@register_inline
def sum_lanes(value: Lanes) -> float:
    """Return the sum of the lanes of `value`."""
    for _ in range(_get_log2_lanes(value)):
        value = take_even_lanes(value, value) + take_odd_lanes(value, value)
    return get_lane(value, 0)


@register_inline
def find_lane_maximum(value: Lanes) -> float:
    """Return the maximum of the lanes of `value`."""
    for _ in range(_get_log2_lanes(value)):
        value = take_maximum(take_even_lanes(value, value), take_odd_lanes(value, value))
    return get_lane(value, 0)


@register_inline
def sum_rows(rows: Pointer, first: int) -> Lanes:
    """Return the sum of `rows[first + i]` in lane i. These rows are overwritten."""
    level_count = _get_log2_lanes(rows[first])
    pair_count = 1 << (level_count - 1)
    for level in range(level_count):
        for i in range(pair_count):
            if i < pair_count >> level:
                left, right = rows[first + 2 * i], rows[first + 2 * i + 1]
                rows[first + i] = take_even_lanes(left, right) + take_odd_lanes(left, right)
    return rows[first]


def _list_transpose_indices(vector_type: VectorType, row_distance: int) -> tuple[Any, Any]:
    """Return the two shuffle masks of the transpose stage that pairs rows `row_distance` apart.

    The first stages deinterleave lanes within each segment, and the rest whole segments.
    """
    segment_lanes = _SEGMENT_BITS // vector_type.element.bitwidth
    lanes = np.arange(2 * vector_type.lane_count)
    pairs: Any
    if row_distance < segment_lanes:
        pairs = lanes.reshape(2, -1, segment_lanes // 2, 2).swapaxes(0, 1)
    else:
        pairs = lanes.reshape(-1, 2, segment_lanes).swapaxes(1, 2)
    return pairs[..., 0].ravel().tolist(), pairs[..., 1].ravel().tolist()


@intrinsic
def transpose_rows(_: Any, rows: Any) -> Any:
    """Transpose in place the square matrix at `rows`, a pointer to Lanes."""
    lane_count = rows.dtype.lane_count

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = [builder.gep(values[0], [ir.IntType(32)(i)]) for i in range(lane_count)]
        vectors = [builder.load(pointer) for pointer in pointers]
        for stage in range(lane_count.bit_length() - 1):
            distance = 1 << stage
            even, odd = _list_transpose_indices(rows.dtype, distance)
            vectors = [
                emit_shuffle(builder, vectors[i - distance], vectors[i], odd)
                if i & distance
                else emit_shuffle(builder, vectors[i], vectors[i + distance], even)
                for i in range(lane_count)
            ]
        for vector, pointer in zip(vectors, pointers, strict=True):
            builder.store(vector, pointer)
        return context.get_dummy_value()

    return types.none(rows), generate_code


@register_inline
def pad_count(count: int) -> int:
    """Round `count` up to a multiple of LANES."""
    return (count + LANES - 1) & -LANES


@register_inline
def pad_count32(count: int) -> int:
    """Round `count` up to a multiple of LANES32."""
    return (count + LANES32 - 1) & -LANES32


@register_inline
def gather_rows(target: Pointer, source: Pointer, starts: Pointer, count: int) -> None:
    """Set lane i of target[j] to source[starts[i] + j], for j below `pad_count(count)`."""
    tile = allocate_lanes(LANES)
    for block in range(pad_count(count) // LANES):
        for i in range(LANES):
            tile[i] = load_lanes(source, int(starts[i]) + block * LANES)
        transpose_rows(tile)
        for i in range(LANES):
            target[block * LANES + i] = tile[i]


@register_inline
def scatter_rows(target: Pointer, starts: Pointer, source: Pointer, count: int) -> None:
    """Set target[starts[i] + j] to lane i of source[j], for j below `count`."""
    tile = allocate_lanes(LANES)
    for block in range(count // LANES):
        for i in range(LANES):
            tile[i] = source[block * LANES + i]
        transpose_rows(tile)
        for i in range(LANES):
            store_lanes(target, int(starts[i]) + block * LANES, tile[i])
    for j in range(count & -LANES, count):
        for i in range(LANES):
            target[int(starts[i]) + j] = get_pointer(source, j * LANES)[i]
