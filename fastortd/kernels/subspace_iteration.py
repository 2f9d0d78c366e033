"""The few leading singular vectors of a large matrix, and a bound on the first, without `hetrd`."""

import numpy as np
import scipy.linalg

from .runtime import Array

_MOST_STEPS, _BLOCK_ROWS = 12, 64


def leading_pairs(
    matrix: Array, floor: float, accuracy: float, start: Array
) -> tuple[Array, Array] | None:
    """The singular values above `floor` and their right vectors, or None if they are not few.

    The rows of `start` are a guess at the vectors. A value that barely clears the floor can be
    missed, so this suits iterations and estimates, never a proof.
    """
    rng, width = np.random.default_rng(0), matrix.shape[1]
    basis, size, error = start, len(start) + 8 + len(start) // 4, np.inf
    for step in range(_MOST_STEPS):
        if size > width // 6:
            return None
        basis = np.vstack([basis, rng.standard_normal((size - len(basis), width))])
        basis = np.linalg.qr(basis.T)[0].T
        images = _times_gram(basis, matrix)
        squares, rotation = np.linalg.eigh(images @ basis.conj().T)
        values, rotation = np.sqrt(np.maximum(squares[::-1], 0)), rotation[:, ::-1].conj().T
        vectors, basis, rank = rotation @ basis, rotation @ images, int(np.sum(values > floor))
        kept = values[:rank, None]
        misses = (basis[:rank] - kept**2 * vectors[:rank]) * (kept - floor) / kept**2
        error, before = np.linalg.norm(misses, axis=1).max(initial=0), error
        if rank > size - 4:
            size, error = 2 * size, np.inf
        elif step >= (1 if len(start) else 3) and error <= accuracy:
            return values[:rank], vectors[:rank]
        elif step >= 3 and error > before / 1.5:
            return None
    return None


def proven_norm(matrix: Array, vectors: Array, least: float, margin: float) -> float | None:
    """An upper bound on the spectral norm: its value on `vectors`, or `least`, plus a margin.

    A Cholesky factorisation proves it. None if it is not one.
    """
    images = _times_gram(vectors, matrix)
    seen = np.linalg.eigvalsh(images @ vectors.conj().T).max(initial=0)
    bound = (1 + margin) * max(float(seen) ** 0.5, least)
    slack = matrix.conj().T @ matrix
    slack *= -1
    slack.flat[:: len(slack) + 1] += bound**2
    (factorise,) = scipy.linalg.get_lapack_funcs(["potrf"], [slack])
    return None if factorise(slack.T, overwrite_a=True, clean=False)[1] else bound


def _times_gram(rows: Array, matrix: Array) -> Array:
    """rows @ matrix^H @ matrix, in the precision of `rows`, with one pass over the matrix."""
    total = np.zeros_like(rows, order="C")
    for start in range(0, len(matrix), _BLOCK_ROWS):
        block = matrix[start : start + _BLOCK_ROWS].astype(rows.dtype, copy=False)
        total += (rows @ block.conj().T) @ block
    return total
