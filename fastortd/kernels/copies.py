"""Weighted sums between a flat tensor and stacks that have one copy of it per row."""

import numpy as np

from .runtime import Array, parallel_kernel

Term = tuple[float, Array]
_BLOCK = 2048


def gather(stacks: list[Term], out: Array, base: Array | None = None) -> Array:
    """out = base + the sum over all copies of a weighted sum of one or two stacks."""
    _gather(*_operands(stacks, float(base is not None), out if base is None else base), out)
    return out


def add_to_each(scale: float, tensor: Array, stacks: list[Term], out: Array) -> Array:
    """out = a weighted sum of one or two stacks, with `scale * tensor` added to every copy."""
    _add_to_each(*_operands(stacks, scale, tensor), out)
    return out


def _operands(stacks: list[Term], scale: float, tensor: Array) -> tuple[Array, ...]:
    (a, A), (b, B) = stacks[0], stacks[1] if stacks[1:] else (0.0, stacks[0][1])
    return np.array([a, b, scale], np.result_type(A, B, tensor)), A, B, tensor


# Sums pass through a buffer, since a loop that may write over its own input does not vectorise.


@parallel_kernel
def _gather(
    worker: int, workers: int, weights: Array, A: Array, B: Array, base: Array, out: Array
) -> None:
    a, b, c = weights[0], weights[1], weights[2]
    total, stop = np.empty(_BLOCK, weights.dtype), len(out) * (worker + 1) // workers
    for start in range(len(out) * worker // workers, stop, _BLOCK):
        count, plain, target = min(_BLOCK, stop - start), base[start:], out[start:]
        for i in range(count):
            total[i] = plain[i] if c else c
        for m in range(len(A)):
            first, second = A[m, start:], B[m, start:]
            for i in range(count):
                total[i] += a * first[i] + b * second[i]
        for i in range(count):
            target[i] = total[i]


@parallel_kernel
def _add_to_each(
    worker: int, workers: int, weights: Array, A: Array, B: Array, tensor: Array, out: Array
) -> None:
    a, b, c = weights[0], weights[1], weights[2]
    total, stop = np.empty(_BLOCK, weights.dtype), len(tensor) * (worker + 1) // workers
    for start in range(len(tensor) * worker // workers, stop, _BLOCK):
        count, plain = min(_BLOCK, stop - start), tensor[start:]
        for m in range(len(A)):
            first, second, target = A[m, start:], B[m, start:], out[m, start:]
            for i in range(count):
                total[i] = a * first[i] + b * second[i] + c * plain[i]
            for i in range(count):
                target[i] = total[i]
