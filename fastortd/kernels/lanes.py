"""Several numbers as one value, for loops that do not vectorise by themselves.

Lanes are 32 or 64 bytes of real or complex doubles. A batch is 16 real ones, with arithmetic
operators and comparisons that give ones and zeros. LLVM maps both on whatever vector registers the
processor has. Nothing here checks bounds.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .runtime import Array, inlined, inner

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Lanes that took two registers each would spill. Numba's cache is keyed on the same features.
BYTES, BATCH = 64 if "+avx512f" in (_FEATURES) else 32, 16


class _Lanes(types.Type):
    def __init__(self, dtype: Any, size: int = BYTES) -> None:
        super().__init__(f"Lanes({dtype}, {size})")
        self.dtype, self.is_complex = dtype, isinstance(dtype, types.Complex)
        self.count = size // 8
        self.vector = ir.VectorType(ir.DoubleType(), self.count)


_BATCH = _Lanes(types.float64, 8 * BATCH)


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, kind.vector)


@inner
def aligned_zeros(size: int, like: Array) -> Array:
    """They start on a boundary of the lanes, and have a batch to spare."""
    padded = np.zeros(size + 2 * BATCH, like.dtype)
    return padded[-np.intp(padded.ctypes.data) % BYTES // like.itemsize :]


@inlined
def square(number: complex) -> float:
    """Of one number's magnitude, in double precision."""
    return np.float64(number.real) ** 2 + np.float64(number.imag) ** 2


@intrinsic
def lane_count(_: Any, array: Any) -> Any:
    """How many of the array's entries make one set of lanes."""
    count = 8 * BYTES // array.dtype.bitwidth
    return types.intp(array), lambda *_: cgutils.intp_t(count)


@intrinsic
def fence(_: Any) -> Any:
    """Stops the compiler from interleaving the turns of a loop, which would spill its registers."""

    def generate(_: Any, builder: Any, *__: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)

    return types.void(), generate


@intrinsic
def zeros_like(_: Any, array: Any) -> Any:
    kind = _Lanes(array.dtype)
    return kind(array), lambda *_: ir.Constant(kind.vector, None)


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    kind = _Lanes(array.dtype)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, kind.vector, array, values), align=1)

    return kind(array, types.intp), generate


@intrinsic
def load_batch(_: Any, array: Any, start: Any) -> Any:
    """From an array of single or double precision."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), BATCH)
        lanes = builder.load(_pointer(context, builder, stored, array, values), align=1)
        return builder.fpext(lanes, _BATCH.vector)

    return _BATCH(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, kind.vector, array, values), align=1)

    return types.void(array, types.intp, kind), generate


@intrinsic
def batch_of(_: Any, number: Any) -> Any:
    return _BATCH(types.float64), lambda _, builder, __, values: _spread(builder, _BATCH, *values)


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        holds, *choices = (_spread(builder, _BATCH, value) for value in values)
        return builder.select(builder.fcmp_ordered("!=", holds, _BATCH.vector(0)), *choices)

    return _BATCH(condition, chosen, otherwise), generate


@intrinsic
def fma(_: Any, kind: Any, factor: Any, addend: Any) -> Any:
    """lanes * factor + addend. The factor is lanes, or one number."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        lanes, times, result = values
        name, signature = f"llvm.fmuladd.v{kind.count}f64", [kind.vector] * 3
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(kind.vector, signature), name
        )
        for part in range(1 + kind.is_complex):
            if factor == kind:
                picks = [i - i % 2 * kind.is_complex + part for i in range(kind.count)]
                spread = _shuffle(builder, times, times, picks)
            else:
                number = builder.extract_value(times, part) if kind.is_complex else times
                spread = _spread(builder, kind, number)
            if part:  # Times i.
                conjugated = _conjugate(builder, kind, lanes)
                lanes = _shuffle(builder, conjugated, lanes, [i ^ 1 for i in range(kind.count)])
            result = builder.call(fused, [lanes, spread, result])
        return result

    return kind(kind, kind if factor == kind else kind.dtype, kind), generate


@intrinsic
def conjugate(_: Any, kind: Any) -> Any:
    return kind(kind), lambda _, builder, __, values: _conjugate(builder, kind, *values)


@intrinsic
def total(_: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        (lanes,), count = values, kind.count
        while count > 1 + kind.is_complex:
            count //= 2
            halves = (_shuffle(builder, lanes, lanes, range(k, k + count)) for k in (0, count))
            lanes = builder.fadd(*halves)
        parts = [builder.extract_element(lanes, cgutils.int32_t(k)) for k in range(count)]
        return cgutils.make_anonymous_struct(builder, parts) if kind.is_complex else parts[0]

    return kind.dtype(kind), generate


def _define(function: Any, build: Any) -> None:
    type_callable(function)(lambda _: lambda a, b: _BATCH if _BATCH in (a, b) else None)

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return build(builder, *(_spread(builder, _BATCH, value) for value in values))

    for kinds in (_Lanes, _Lanes), (_Lanes, types.float64), (types.float64, _Lanes):
        lower_builtin(function, *kinds)(generate)


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.gt, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type))
_define(operator.lt, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type))


def _pointer(context: Any, builder: Any, vector: Any, array: Any, values: Any) -> Any:
    first = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
    return builder.bitcast(first, vector.as_pointer())


def _spread(builder: Any, kind: _Lanes, value: Any) -> Any:
    if value.type == kind.vector:
        return value
    first = builder.insert_element(kind.vector(0), value, cgutils.int32_t(0))
    return _shuffle(builder, first, first, [0] * kind.count)


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    mask = ir.Constant(ir.VectorType(cgutils.int32_t, len(picks)), list(picks))
    return builder.shuffle_vector(first, second, mask)


def _conjugate(builder: Any, kind: _Lanes, lanes: Any) -> Any:
    if not kind.is_complex:
        return lanes
    bits = ir.VectorType(ir.IntType(64), kind.count)
    signs = ir.Constant(bits, [0, 1 << 63] * (kind.count // 2))
    return builder.bitcast(builder.xor(builder.bitcast(lanes, bits), signs), kind.vector)
