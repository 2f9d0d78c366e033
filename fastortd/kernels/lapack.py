"""SciPy's BLAS and LAPACK, callable from kernels.

`np.linalg` takes over ten seconds to compile and ctypes pointers defeat Numba's disk cache, so the
routines are linked by symbol. Each takes one tuple of its Fortran arguments, and the dtype of the
first array picks the precision. Fortran sees a C-ordered matrix as its transpose.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from .runtime import Array, inlined, inner

PLAIN, TRANSPOSED, ADJOINT, UPPER, LEFT = (np.uint8(ord(flag)) for flag in "NTCUL")


def _routine(module: str, real_name: str, complex_name: str | None = None) -> Any:
    names = {types.float32: f"s{real_name}", types.float64: f"d{real_name}"}
    if complex_name:
        names |= {types.complex64: f"c{complex_name}", types.complex128: f"z{complex_name}"}
    for name in names.values():
        address = get_cython_function_address(f"scipy.linalg.cython_{module}", name)
        binding.add_symbol(f"fastortd_{name}", address)

    @intrinsic
    def call(_: Any, arguments: Any) -> Any:
        dtype = next(kind.dtype for kind in arguments if isinstance(kind, types.Array))

        def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
            pointers = [
                builder.bitcast(_address(context, builder, value, kind, dtype), cgutils.voidptr_t)
                for value, kind in zip(
                    cgutils.unpack_tuple(builder, *values), arguments, strict=True
                )
            ]
            signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
            symbol = f"fastortd_{names[dtype]}"
            builder.call(
                cgutils.get_or_insert_function(builder.module, signature, symbol), pointers
            )

        return types.void(arguments), generate

    return call


def _address(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> Any:
    """Fortran passes everything by reference. A complex's address also serves for its real part."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if kind != types.uint8:
        target = dtype if isinstance(kind, types.Float) else types.int32
        value = context.cast(builder, value, kind, target)
    return cgutils.alloca_once_value(builder, value)


gemm = _routine("blas", "gemm", "gemm")
herk = _routine("blas", "syrk", "herk")
geqrf = _routine("lapack", "geqrf", "geqrf")
unmqr = _routine("lapack", "ormqr", "unmqr")


@inner
def multiply(
    A: Array, op_a: Any, B: Array, op_b: Any, out: Array, alpha: float, beta: float
) -> None:
    """out = alpha * op_a(A) @ op_b(B) + beta * out, for matrices with contiguous rows."""
    rows, cols = out.shape
    depth = A.shape[1] if op_a == PLAIN else A.shape[0]
    gemm((op_b, op_a, cols, rows, depth, alpha, B, _step(B), A, _step(A), beta, out, _step(out)))


@inlined
def _step(matrix: Array) -> int:
    return max(matrix.strides[0] // matrix.itemsize, matrix.shape[1], 1)
