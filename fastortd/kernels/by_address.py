"""Call compiled kernels through their addresses.

Numba would link a kernel into each caller and optimise it there again, and a `prange` loop is slow
to compile. This way, one such loop drives every kernel.
"""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD = cgutils.intp_t
_SHARE = ir.FunctionType(ir.IntType(1), [_WORD] * 3)  # (worker, workers, payload) -> succeeded


def address_of(function: Any, *arguments: Any) -> int:
    """Compile the function for arguments like these, or load it from the cache."""
    signature = tuple(map(numba.typeof, arguments))
    function.compile(signature)
    compiled = function.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def hand_over(_: Any, driver: Any, kernel: Any, arguments: Any, finished: Any) -> Any:
    """Call ``driver(share, payload, finished)``, for which `run_share` then calls the kernel."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        payload = cgutils.alloca_once_value(
            builder, cgutils.make_anonymous_struct(builder, values[1:3])
        )
        share = ir.Function(builder.module, _SHARE, builder.module.get_unique_name("share"))
        share.linkage = "internal"
        inner, (worker, workers, place) = ir.IRBuilder(share.append_basic_block()), share.args
        address, packed = cgutils.unpack_tuple(
            inner, inner.load(inner.inttoptr(place, payload.type)), 2
        )
        passed = worker, workers, *cgutils.unpack_tuple(inner, packed, len(arguments))
        inner.ret(_call(context, inner, address, (types.intp, types.intp, *arguments), passed))
        passed = builder.ptrtoint(share, _WORD), builder.ptrtoint(payload, _WORD), values[3]
        _call(context, builder, values[0], (types.intp, types.intp, finished), passed)

    return types.void(driver, kernel, arguments, finished), generate


@intrinsic
def run_share(_: Any, share: Any, worker: Any, workers: Any, payload: Any) -> Any:
    """False if the kernel raised."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.call(builder.inttoptr(values[0], _SHARE.as_pointer()), values[1:])

    return types.boolean(*[types.intp] * 4), generate


def _call(context: Any, builder: Any, address: Any, kinds: Any, values: Any) -> Any:
    convention = context.call_conv
    callee = builder.inttoptr(address, convention.get_function_type(types.none, kinds).as_pointer())
    return convention.call_function(builder, callee, types.none, kinds, values)[0].is_ok
