"""The Numba types of SIMD vectors and masks, their LLVM form, and their operators.

Kernels import the functions on these types from `simd`.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from eefstream.kernels.jit import JIT_OPTIONS
from eefstream.kernels.numba_adapter import get_lane_count

INLINE_OPTIONS = {"forceinline": True, **JIT_OPTIONS}

_LLVM_INDEX = ir.IntType(32)


class VectorType(types.Type):
    """One register of `element` values (float64 or float32), or a mask with as many lanes."""

    def __init__(self, element: Any, is_mask: bool = False) -> None:
        self.element, self.is_mask = element, is_mask
        self.lane_count: int = get_lane_count() * 64 // element.bitwidth
        super().__init__(f"{'mask' if is_mask else 'lanes'}{element.bitwidth}")

    @property
    def llvm_type(self) -> Any:
        """The LLVM type of a value."""
        float_type = ir.DoubleType() if self.element == types.float64 else ir.FloatType()
        return ir.VectorType(ir.IntType(1) if self.is_mask else float_type, self.lane_count)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: VectorType) -> None:
        super().__init__(manager, numba_type, numba_type.llvm_type)


def find_vector_type(*operand_types: Any) -> VectorType | None:
    """Return the float vector type of `operand_types`; None if there is none, or more than one."""
    elements = {operand.element for operand in operand_types if isinstance(operand, VectorType)}
    return VectorType(elements.pop()) if len(elements) == 1 else None


def emit_shuffle(builder: Any, first: Any, second: Any, indices: Iterable[int]) -> Any:
    """Emit the vector of lanes `indices` of `first` and `second` concatenated."""
    mask = list(indices)
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_LLVM_INDEX, len(mask)), mask)
    )


def emit_broadcast(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Emit `value`, of Numba type `source`, as vector type `target`. A vector is unchanged."""
    if isinstance(source, VectorType):
        return value
    scalar = context.cast(builder, value, source, target.element)
    single = builder.insert_element(ir.Constant(target.llvm_type, None), scalar, _LLVM_INDEX(0))
    return emit_shuffle(builder, single, single, [0] * target.lane_count)


def infer_lanewise(emit: Callable[..., Any], *operand_types: Any, is_mask: bool = False) -> Any:
    """Return an intrinsic's signature and code generator for `emit(builder, *vectors)`.

    Scalars among `operand_types` are broadcast. The result is a mask if `is_mask`.
    """
    vector_type = find_vector_type(*operand_types)
    if vector_type is None:
        return None

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        vectors = [emit_broadcast(context, builder, *pair, vector_type) for pair in pairs]
        return emit(builder, *vectors)

    return VectorType(vector_type.element, is_mask)(*operand_types), generate_code


def _overload_operators(
    operators: list[Any], emit: Callable[..., Any], is_mask: bool = False
) -> None:
    @intrinsic
    def apply_operator(_: Any, first: Any, second: Any) -> Any:
        return infer_lanewise(emit, first, second, is_mask=is_mask)

    def select_implementation(first: Any, second: Any) -> Any:
        if find_vector_type(first, second):
            return lambda first, second: apply_operator(first, second)
        return None

    for python_operator in operators:
        overload(python_operator, jit_options=INLINE_OPTIONS, strict=False)(select_implementation)


def _build_arithmetic_emitter(name: str) -> Callable[..., Any]:
    return lambda builder, x, y: getattr(builder, name)(x, y, flags=["contract"])


def _build_comparison_emitter(predicate: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.fcmp_ordered(predicate, x, y)


_overload_operators([operator.add, operator.iadd], _build_arithmetic_emitter("fadd"))
_overload_operators([operator.sub, operator.isub], _build_arithmetic_emitter("fsub"))
_overload_operators([operator.mul, operator.imul], _build_arithmetic_emitter("fmul"))
_overload_operators([operator.truediv], _build_arithmetic_emitter("fdiv"))
_overload_operators([operator.gt], _build_comparison_emitter(">"), is_mask=True)
_overload_operators([operator.lt], _build_comparison_emitter("<"), is_mask=True)
_overload_operators([operator.eq], _build_comparison_emitter("=="), is_mask=True)
_overload_operators([operator.and_], lambda builder, x, y: builder.and_(x, y), is_mask=True)
_overload_operators([operator.or_], lambda builder, x, y: builder.or_(x, y), is_mask=True)
