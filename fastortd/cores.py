"""Tensor-ring cores: core k is (r_k, d_k, r_k+1), and the last rank is the first again."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from .kernels.runtime import Array
from .kernels.thresholding import decompose
from .solvers.scaling import unit_scale
from .unfoldings import Unfolding
from .validation import check_count, check_number, finite_array

_STARTS, _MOST_SWEEPS = 3, 200
_LARGEST_SEARCHED = 256  # For r_k * r_k+1; a sweep's cost grows with its cube.


def cores_to_tensor(cores: Sequence[ArrayLike]) -> Array:
    """Entry (i, j, ...) of the tensor is the trace of ``cores[0][:, i] @ cores[1][:, j] @ ...``."""
    arrays = [finite_array(core, "each core", min_order=3) for core in cores]
    if len(arrays) < 2 or any(
        core.ndim != 3 or arrays[k - 1].shape[-1] != len(core) for k, core in enumerate(arrays)
    ):
        shapes = [core.shape for core in arrays]
        raise ValueError(
            f"cores must be two or more arrays (r_k, d_k, r_k+1) in a ring, not {shapes}"
        )
    half = len(arrays) // 2
    return np.tensordot(_chain(arrays[:half]), _chain(arrays[half:]), ([0, -1], [-1, 0]))


def fit_cores(
    X: ArrayLike, rank: int | Sequence[int] | None = None, tol: float = 1e-6
) -> list[Array]:
    """Ring cores of X, by alternating least squares. r_k * r_k+1 may exceed d_k.

    With `rank` (one number, or one per core) the result is the best of up to three local optima.
    With None its relative error is at most `tol`: the ranks are read off X's unfoldings, and if no
    small ring reaches `tol`, the result is a tensor train, which is a ring with r_0 = 1.
    """
    X = finite_array(X, "X", min_order=3)
    check_number("tol", tol, below=1)
    scale = unit_scale(X)
    tensor = np.divide(X, scale, dtype=float, order="C")
    cores = (
        _smallest_ring(tensor, tol) if rank is None else _ring(tensor, _ranks(rank, X.ndim), tol)[0]
    )
    return [(core * scale ** (1 / X.ndim)).astype(X.dtype) for core in cores]


def _ranks(rank: int | Sequence[int], order: int) -> list[int]:
    ranks = list(rank) if np.iterable(rank) else [rank] * order
    for each in ranks:
        check_count("rank", each)
    if len(ranks) != order and not (len(ranks) == order + 1 and ranks[0] == ranks[-1]):
        raise ValueError(f"rank must be one number or {order}, one per core, not {rank!r}")
    return ranks[:order]


def _chain(cores: list[Array]) -> Array:
    product = cores[0]
    for core in cores[1:]:
        product = np.tensordot(product, core, 1)
    return product


def _smallest_ring(X: Array, tol: float) -> list[Array]:
    train, guess = _train(X, tol), _guess_ranks(X, tol)
    for ranks in guess, guess + 1:
        pairs = ranks * np.roll(ranks, -1)
        if pairs.max() <= _LARGEST_SEARCHED and pairs @ X.shape < sum(core.size for core in train):
            cores, error = _ring(X, ranks.tolist(), tol)
            if error <= tol:
                return cores
    return train


def _needed(values: Array, X: Array, tol: float) -> int:
    """How many singular values it takes to lose no more than one bond's share of the tolerance."""
    tails = np.cumsum(values[::-1] ** 2)[::-1]
    return max(int(np.sum(tails > (tol * np.linalg.norm(X)) ** 2 / X.ndim)), 1)


def _train(X: Array, tol: float) -> list[Array]:
    """Oseledets' TT-SVD."""
    cores, rest = [], X.reshape(1, -1)
    for size in X.shape[:-1]:
        matrix = rest.reshape(len(rest) * size, -1)
        wide = len(matrix) <= matrix.shape[1]
        tall = np.ascontiguousarray(matrix.T if wide else matrix)
        spectra = decompose(
            tall[None],
            1e-3 * tol * np.linalg.norm(X) / len(tall) ** 0.5,
            0.01 * tol * np.linalg.norm(X),
        )
        vectors = spectra.of(0)[: _needed(spectra.values[0], X, tol)]
        vectors = vectors if len(vectors) else np.eye(1, tall.shape[1])
        left = vectors.T if wide else np.linalg.qr(matrix @ vectors.T)[0]
        cores.append(left.reshape(len(rest), size, -1))
        rest = left.T @ matrix
    return [*cores, rest[:, :, None]]


def _guess_ranks(X: Array, tol: float) -> Array:
    """Cutting a ring at bonds j and k gives an unfolding of rank r_j * r_k, if that fits."""
    equations, logs = [], []
    for j, k in combinations(range(X.ndim), 2):
        cut = Unfolding.of(X.shape, j, k - j)
        spectra = decompose(X.reshape(1, -1), np.inf, 0.01 * tol * np.linalg.norm(X), [cut])
        rank = _needed(spectra.values[0], X, tol)
        weight = 1.0 if rank < cut.width else 1e-3  # A full rank is only a lower bound.
        equations.append(weight * np.isin(range(X.ndim), (j, k)))
        logs.append(weight * np.log(rank))
    solution = np.linalg.lstsq(np.array(equations), np.array(logs), rcond=1e-2)[0]
    return np.maximum(np.ceil(np.exp(solution) - 0.05), 1).astype(int)


def _ring(X: Array, ranks: list[int], tol: float) -> tuple[list[Array], float]:
    rng = np.random.default_rng(2024)
    best: tuple[list[Array], float] = [], np.inf
    rotations = [
        np.ascontiguousarray(X.transpose(np.roll(range(X.ndim), -k))) for k in range(X.ndim)
    ]
    for _ in range(_STARTS):
        shapes = zip(ranks, X.shape, np.roll(ranks, -1), strict=True)
        cores, error = [rng.standard_normal(shape) / shape[0] ** 0.5 for shape in shapes], np.inf
        for _ in range(_MOST_SWEEPS):
            before, error = error, _sweep(rotations, cores)
            if error < 1e-7 or error > (1 - (1e-2 if error < tol else 3e-4)) * before:
                break
        best = (cores, error) if error < best[1] else best
        if error <= tol:
            break
    return best


def _sweep(rotations: list[Array], cores: list[Array]) -> float:
    """Replace each core by its least-squares best. Returns the relative error."""
    for k, X in enumerate(rotations):
        others, (left, size, right) = cores[k + 1 :] + cores[:k], cores[k].shape
        # The normal equations, contracted core by core: the design matrix itself is huge.
        gram = np.linalg.multi_dot([_transfer(core) for core in others]).reshape(
            right, right, left, left
        )
        gram = gram.transpose(2, 0, 3, 1).reshape(left * right, -1)
        target = np.tensordot(X, others[-1], (-1, 1)).swapaxes(-1, -2)
        for core in others[-2::-1]:
            target = np.tensordot(target, core, ([-3, -1], [1, 2]))
        target = target.reshape(size, -1)
        ridge = 1e-13 * np.trace(gram) / len(gram) + 1e-300
        solution = np.linalg.solve(gram + ridge * np.eye(len(gram)), target.T).T
        cores[k] = solution.reshape(size, left, right).swapaxes(0, 1)
    energy = np.vdot(X, X)
    return float(
        np.sqrt(max(energy + np.vdot(solution @ gram - 2 * target, solution), 0) / (energy or 1))
    )


def _transfer(core: Array) -> Array:
    return np.tensordot(core, core, (1, 1)).swapaxes(1, 2).reshape(len(core) ** 2, -1)
