"""Logarithms and exponentials of SIMD vectors, by polynomials."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from eefstream.kernels.jit import register_inline
from eefstream.kernels.simd import Lanes, take_maximum, take_minimum
from eefstream.kernels.vector_types import INLINE_OPTIONS, VectorType, find_vector_type

_LOG2_E = math.log2(math.e)


class _FloatLayout:
    """The IEEE 754 bit layout of the elements of `vector_type`."""

    def __init__(self, vector_type: VectorType) -> None:
        self._dtype, self._lane_count = np.dtype(vector_type.element.name), vector_type.lane_count
        self.bits_type = ir.VectorType(ir.IntType(vector_type.element.bitwidth), self._lane_count)
        self.mantissa_bits = int(np.finfo(self._dtype).nmant)
        self.exponent_shift = ir.Constant(self.bits_type, [self.mantissa_bits] * self._lane_count)

    def encode_float(self, value: float) -> Any:
        """Return a constant integer vector with the bits of `value` in every lane."""
        bits = np.array(value, self._dtype).view(f"i{self._dtype.itemsize}")
        return ir.Constant(self.bits_type, [int(bits)] * self._lane_count)


@intrinsic
def _split_exponent(_: Any, value: Any) -> Any:
    """Return (e, m) with value = 2**e * m and m between sqrt(1/2) and sqrt(2)."""
    layout = _FloatLayout(value)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits, shift = builder.bitcast(values[0], layout.bits_type), layout.exponent_shift
        exponent = builder.ashr(builder.sub(bits, layout.encode_float(math.sqrt(0.5))), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), value.llvm_type)
        parts = [builder.sitofp(exponent, value.llvm_type), mantissa]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(value, 2)(value), generate_code


@intrinsic
def _split_power_of_two(_: Any, value: Any) -> Any:
    """Return (2**n, value - n), where n is the integer nearest to `value`."""
    layout = _FloatLayout(value)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Adding `offset` rounds to an integer, and leaves it in the lowest mantissa bits.
        offset = builder.bitcast(
            layout.encode_float(1.5 * 2**layout.mantissa_bits), value.llvm_type
        )
        shifted = builder.fadd(values[0], offset)
        exponent = builder.shl(builder.bitcast(shifted, layout.bits_type), layout.exponent_shift)
        power = builder.bitcast(builder.add(exponent, layout.encode_float(1.0)), value.llvm_type)
        remainder = builder.fsub(values[0], builder.fsub(shifted, offset))
        return context.make_tuple(builder, signature.return_type, [power, remainder])

    return types.UniTuple(value, 2)(value), generate_code


def compute_log(value: Any) -> Any:
    """Return the natural logarithm of `value`, a positive array, scalar or Lanes."""
    return np.log(value)


@overload(compute_log, jit_options=INLINE_OPTIONS, strict=False)
def _overload_log(value: Any) -> Any:
    def compute_log_series(value: Lanes) -> Lanes:
        # ln m = 2 atanh(s) with |s| < 0.172, so eight terms have a relative error of 3e-14.
        exponent, mantissa = _split_exponent(value)
        s = (mantissa - 1.0) / (mantissa + 1.0)
        z = s * s
        high = 2 / 9 + z * (2 / 11 + z * (2 / 13 + z * (2 / 15)))
        low = 2.0 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7)))
        return exponent * math.log(2.0) + s * (low + (z * z) * (z * z) * high)

    return compute_log_series if find_vector_type(value) else lambda value: math.log(value)


@register_inline
def approximate_log(value: Lanes) -> Lanes:
    """Return ln(`value`) to within 2e-5 (3e-5 in float32), without a division."""
    exponent, mantissa = _split_exponent(value)
    x = mantissa - 1.0
    series = 0.999919 + x * (-0.499233 + x * (0.337346 + x * (-0.273504 + x * 0.175135)))
    return exponent * math.log(2.0) + x * series


@register_inline
def approximate_exp(x: Lanes) -> Lanes:
    """Return e^x with a relative error below 1e-5. `x` is clamped to [-60, 60]."""
    power, f = _split_power_of_two(take_minimum(take_maximum(x, -60.0), 60.0) * _LOG2_E)
    return power * (1.0 + f * (0.6931242 + f * (0.2402410 + f * (0.0559064 + f * 0.0095829))))
