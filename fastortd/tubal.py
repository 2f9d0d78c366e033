"""The t-product algebra (Kilmer and Martin, 2011).

A tensor is (n1, n2, *tubes), and acts as one n1 x n2 matrix per frequency of its tubes. With
several tube axes the transform is the N-d FFT and n3 is their product; with none, these are the
usual matrix operations. float32 stays float32, and inputs are never written to.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .fourier import Fourier, tall
from .kernels.runtime import Array, thread_map, threads
from .kernels.shrinkage import shrink_groups
from .kernels.thresholding import decompose, threshold
from .subspace import PrincipalAxes
from .validation import check_count, check_number, finite_array, real_array

__all__ = [
    "identity",
    "multi_rank",
    "nuclear_norm",
    "project",
    "shrink_lateral",
    "spectral_norm",
    "svt",
    "t_product",
    "t_svd",
    "transpose",
    "tubal_rank",
]


def t_product(A: ArrayLike, B: ArrayLike) -> Array:
    """A * B: the matrix product, with circular convolution of tubes for multiplication."""
    A, B = _tensor(A), _tensor(B, "B")
    if A.shape[1] != B.shape[0] or A.shape[2:] != B.shape[2:]:
        raise ValueError(
            f"A * B needs shapes (n1, k, n3) and (k, n2, n3), not {A.shape} and {B.shape}"
        )
    fourier = Fourier.of(A.shape[2:])
    left, right = fourier.forward(A), fourier.forward(B)
    smaller = min(left, right, key=np.size)
    smaller *= (1 / fourier.weights[:, None, None]).astype(smaller.real.dtype)
    return fourier.inverse(left @ right)


def transpose(A: ArrayLike) -> Array:
    """A^T: each frontal slice transposed, and all but the first in reverse order."""
    swapped = real_array(A, "A", min_order=2).swapaxes(0, 1)
    tubes = tuple(range(2, swapped.ndim))
    return np.roll(np.flip(swapped, tubes), 1, tubes) if tubes else swapped.copy()


def identity(n: int, *tubes: int, dtype: DTypeLike = float) -> Array:
    """The (n, n, *tubes) tensor I with I * A = A: the identity matrix, then zero slices."""
    for size in (n, *tubes):
        check_count("each size", size)
    result = np.zeros((n, n, *tubes), dtype)
    result.reshape(n, n, -1)[:, :, 0] = np.eye(n)
    return result


def t_svd(
    A: ArrayLike, rank: Literal["full", "skinny"] | int = "skinny"
) -> tuple[Array, Array, Array]:
    """U, S and V with A = U * S * V^T, U and V orthogonal, and every slice of S diagonal.

    "full" makes U and V square, and "skinny" keeps as many columns as A's tubal rank. A number
    truncates, which gives the best approximation of that tubal rank.
    """
    A = _tensor(A)
    check_count("rank", rank, "full", "skinny")
    if not isinstance(rank, str) and rank > min(A.shape[:2]):
        raise ValueError(f"rank={rank} is more than a tensor of shape {A.shape} can have")
    fourier = Fourier.of(A.shape[2:])
    slices, weights = fourier.forward(A), fourier.weights.astype(A.dtype)[:, None, None]

    def factorise(f: int) -> tuple[Array, Array, Array]:
        # A slice that is its own conjugate needs real factors for the tensors to be real.
        matrix = slices[f].real if fourier.multiplicity[f] == 1 else slices[f]
        return np.linalg.svd(matrix, full_matrices=rank == "full")

    with threads(1 if A.size < 2**14 else None):
        U, values, Vh = map(np.stack, zip(*thread_map(factorise, range(len(slices))), strict=True))
    if rank != "full":
        kept = _ranks(values / weights[:, 0], A).max() if rank == "skinny" else rank
        U, values, Vh = U[:, :, :kept], values[:, :kept], Vh[:, :kept]
    S = np.zeros((len(slices), U.shape[2], Vh.shape[1]), slices.dtype)
    diagonal = np.arange(values.shape[1])
    S[:, diagonal, diagonal] = values
    U, V = ((weights * factor).astype(slices.dtype, copy=False) for factor in (U, Vh.conj().mT))
    return fourier.inverse(U), fourier.inverse(S), fourier.inverse(V)


def multi_rank(A: ArrayLike, tol: float | None = None) -> Array:
    """The rank of each slice of ``fft(A)``, shaped like a tube.

    Singular values count if they exceed `tol`, by default the largest one times max(n1, n2) * eps.
    """
    A = _tensor(A)
    check_number("tol", tol, None, zero=True)
    fourier, values = _singular_values(A)
    return _ranks(values, A, tol)[fourier.slice_of_each_frequency()]


def tubal_rank(A: ArrayLike, tol: float | None = None) -> int:
    """The largest entry of the multi-rank."""
    return int(multi_rank(A, tol).max())


def nuclear_norm(A: ArrayLike) -> float:
    """The mean, over the slices of ``fft(A)``, of their nuclear norms."""
    fourier, values = _singular_values(_tensor(A))
    return float(fourier.weights**2 @ values.sum(axis=1))


def spectral_norm(A: ArrayLike) -> float:
    """The largest singular value of any slice of ``fft(A)``: the dual of the nuclear norm."""
    return float(_singular_values(_tensor(A), accuracy=np.inf)[1].max())


def svt(A: ArrayLike, tau: float) -> Array:
    """The minimiser of ``tau * nuclear_norm(L) + ||L - A||_F^2 / 2``.

    It lowers each singular value of each slice of ``fft(A)`` by tau, or to zero (Lu et al., 2016).
    """
    A = _tensor(A)
    check_number("tau", tau, zero=True)
    fourier, result = Fourier.of(A.shape[2:]), np.empty(A.shape, A.dtype)
    spectrum = fourier.forward(tall(A))
    threshold(spectrum, tau * fourier.weights, out=spectrum)
    fourier.inverse(spectrum, out=tall(result))
    return result


def shrink_lateral(A: ArrayLike, tau: float) -> Array:
    """The minimiser of ``tau * sum_j ||E[:, j]||_F + ||E - A||_F^2 / 2``.

    It shortens each lateral slice by tau, or to zero (Zhou and Feng, 2017, Eq. 13).
    """
    A = _tensor(A)
    check_number("tau", tau, zero=True)
    slices = A.swapaxes(0, 1).copy()
    groups = slices.reshape(len(slices), -1, 1)
    shrink_groups(groups, float(tau), out=groups)
    return slices.swapaxes(0, 1)


def project(A: ArrayLike, onto: ArrayLike) -> Array:
    """The orthogonal projection of A's lateral slices on the column space of `onto`.

    `onto` need not be orthogonal or of full rank. Where it is, this is ``onto * onto^T * A``.
    """
    A, onto = _tensor(A), _tensor(onto, "onto")
    if A.shape[0] != onto.shape[0] or A.shape[2:] != onto.shape[2:]:
        raise ValueError(
            f"A and onto may differ only in axis 1, but are {A.shape} and {onto.shape}"
        )
    fourier = Fourier.of(A.shape[2:])
    axes = PrincipalAxes(fourier, fourier.forward(onto.swapaxes(0, 1)))
    subspace = axes.leading(axes.values > _tolerance(axes.values, onto))
    coordinates = subspace.project(fourier.forward(A.swapaxes(0, 1)))
    return fourier.inverse(subspace.expand(coordinates)).swapaxes(0, 1)


def _tensor(A: ArrayLike, name: str = "A") -> Array:
    return finite_array(A, name, min_order=2)


def _singular_values(A: Array, accuracy: float = 0.0) -> tuple[Fourier, Array]:
    fourier = Fourier.of(A.shape[2:])
    values = decompose(fourier.forward(tall(A)), np.inf, accuracy).values
    return fourier, values / fourier.weights[:, None]


def _tolerance(values: Array, A: Array) -> float:
    return float(values.max() * max(*A.shape[:2], 10) * np.finfo(A.dtype).eps)


def _ranks(values: Array, A: Array, tol: float | None = None) -> Array:
    return np.sum(values > (_tolerance(values, A) if tol is None else tol), axis=1)
