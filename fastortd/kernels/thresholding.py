"""Singular value decomposition and thresholding of a stack of matrices.

A stack is a C-ordered array with one matrix per leading index. With `layouts`, each is instead a
flat tensor that is read as a (width, lead) unfolding, and a single tensor serves for all of them.
The work is in the Gram matrix of the columns, so callers put the short side last.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .eigen import UNRESOLVED, leading_eigenpairs
from .folding import block_runs, fold_block, is_transposed, unfold_block, unfolded
from .gram import gram_matrix
from .lapack import ADJOINT, PLAIN, gemm, multiply
from .runtime import Array, inner, parallel_kernel, thread_map
from .subspace_iteration import leading_pairs

_TASKS = 8  # A short stack is cut into about this many row blocks, to share among the cores.
_SMALL_GRAM = 2**22  # Multiplications that are not worth sharing out.
_BLOCK_ROWS, _BLOCK_ENTRIES, _STRIP = 192, 2**13, 64
Layouts = Sequence[tuple[int, int]] | Array
LARGE = 700  # The width from which subspace iteration can beat the Gram route.


class Spectra(NamedTuple):
    """The singular values and leading right singular vectors of each matrix in a stack."""

    values: Array  # (count, widest), descending
    vectors: Array  # (count, widest, widest); matrix m's fill the start of its block, row by row
    ranks: Array  # how many vectors each matrix has
    widths: Array
    leads: Array

    @classmethod
    def empty(cls, layouts: Layouts, dtype: np.dtype) -> "Spectra":
        """With no vectors yet. Memory that no vector is written to is never touched."""
        widths, leads = np.array(layouts).T.copy()
        count, widest = len(widths), int(widths.max())
        vectors = np.empty((count, widest, widest), dtype)
        return cls(np.zeros((count, widest)), vectors, np.zeros(count, np.intp), widths, leads)

    def of(self, m: int) -> Array:
        """Matrix m's vectors, as rows."""
        return (
            self.vectors[m]
            .reshape(-1)[: self.ranks[m] * self.widths[m]]
            .reshape(-1, self.widths[m])
        )

    def matrix(self, stack: Array, m: int) -> Array:
        """The matrix of the stack that entry m describes."""
        return unfolded(stack[m % len(stack)].reshape(-1), self.widths[m], self.leads[m])

    def part(self, which: slice) -> "Spectra":
        return Spectra(*(field[which] for field in self))

    def are_few(self) -> Array:
        """For each matrix, whether iterating on its vectors beats decomposing it whole."""
        return (self.widths >= LARGE) & (self.ranks < self.widths // 10)

    def store(self, m: int, values: Array, vectors: Array) -> None:
        self.values[m], self.ranks[m] = 0, len(vectors)
        self.values[m, : len(values)] = values
        self.of(m)[:] = vectors

    def clipped(self, thresholds: Array) -> Array:
        """The share of each singular value that thresholding removes."""
        above = self.values > thresholds[:, None]
        return np.divide(thresholds[:, None], self.values, np.ones(above.shape), where=above)

    def leading(self, ranks: Array, dtype: np.dtype) -> Array:
        """For equal widths: the first `ranks` vectors of each matrix, padded with zeros."""
        used = np.arange(ranks.max()) < ranks[:, None]
        return np.where(used[:, :, None], self.vectors[:, : ranks.max()], 0).astype(
            dtype, copy=False
        )


def decompose(
    stack: Array,
    floors: ArrayLike,
    accuracy: ArrayLike = 0.0,
    layouts: Layouts | None = None,
    hint: "Spectra | None" = None,
) -> Spectra:
    """The singular values above `floors` with their vectors, or all values if that is infinite.

    Values below a floor may be reported as zero. `accuracy` is the error allowed in a thresholded
    matrix, at least 1e-12 of its norm; matrices that the Gram route cannot resolve so finely go
    through an SVD. With the spectra of a similar stack as a `hint`, large matrices of low rank
    are iterated on instead.
    """
    layouts = np.tile((stack.shape[-1], 1), (len(stack), 1)) if layouts is None else layouts
    count, flat = len(layouts), stack.reshape(len(stack), -1)
    floors, accuracy = np.full(count, floors, float), np.full(count, accuracy, float)
    spectra = Spectra.empty(layouts, np.promote_types(stack.dtype, float))
    values, vectors, ranks, widths, leads = spectra
    ranks[:] = UNRESOLVED

    def iterate(m: int) -> None:
        assert hint is not None
        found = leading_pairs(spectra.matrix(flat, m), floors[m], accuracy[m], hint.of(m))
        if found is not None:
            spectra.store(m, *found)

    def decompose_exactly(m: int) -> None:
        triangle = _square_factor(spectra.matrix(flat, m).astype(vectors.dtype))
        if floors[m] == np.inf:
            spectra.store(m, np.linalg.svdvals(triangle), np.empty((0, widths[m])))
        else:
            _, found, right = np.linalg.svd(triangle, full_matrices=False)
            spectra.store(m, found, right[found > floors[m]])

    if hint is not None:
        thread_map(iterate, np.flatnonzero(hint.are_few()).tolist())
    pending = np.flatnonzero(ranks == UNRESOLVED)
    if pending.size:
        # Partial Gram matrices pay only while they are small beside the matrix.
        widest = int(widths[pending].max())
        parts = min(
            row_blocks(len(pending), flat.shape[1] // widest),
            max(flat.shape[1], 2**22) // (2 * widest**2),
        )
        parts *= flat.shape[1] * widest > _SMALL_GRAM
        grams = np.empty((len(pending), parts // 2 * 2, widest**2), vectors.dtype)
        if grams.size:
            _partial_grams(flat, pending, widths, leads, grams)
        _decompose(flat, pending, widths, leads, grams, floors, accuracy, values, vectors, ranks)
    thread_map(decompose_exactly, np.flatnonzero(ranks == UNRESOLVED).tolist())
    return spectra


def _square_factor(matrix: Array) -> Any:
    """A small matrix with the same singular values and right vectors. `matrix` is overwritten.

    For a tall matrix, two Gram matrices are several times faster than QR: rotated by the first
    one's eigenvectors, the columns are so nearly orthogonal that the second loses nothing.
    """
    scale = np.abs(matrix).max()
    if len(matrix) < 20 * matrix.shape[1] or not scale:
        return np.linalg.qr(matrix, mode="r")
    matrix /= scale
    rotation = np.linalg.eigh(matrix.conj().T @ matrix)[1]
    matrix = matrix @ rotation
    gram = matrix.conj().T @ matrix
    lengths = np.sqrt(gram.diagonal().real) + 1e-150
    squares, second = np.linalg.eigh(gram / lengths / lengths[:, None])
    return (
        scale
        * (np.sqrt(np.maximum(squares, 0))[:, None] * second.conj().T * lengths)
        @ rotation.conj().T
    )


def reweight(
    stack: Array,
    spectra: Spectra,
    gains: Array,
    out: Array,
    rest: float = 0.0,
    accuracy: ArrayLike = np.inf,
) -> None:
    """Multiply each leading singular value by its gain, and all the others by `rest`.

    `out` may be `stack`, or have a lower precision. The arithmetic is in the stack's own precision,
    unless that would miss `accuracy`.
    """
    flat, flat_out = stack.reshape(len(stack), -1), out.reshape(len(out), -1)
    _, vectors, ranks, widths, leads = spectra
    coarse = np.finfo(stack.dtype).eps * spectra.values[:, 0] > accuracy
    for which, dtype in (coarse, vectors.dtype), (~coarse, stack.dtype):
        if which.any():
            operators = vectors, ranks, gains - rest, rest, np.empty(0, dtype)
            _reweight(flat, np.flatnonzero(which), widths, leads, *operators, flat_out)


def threshold(stack: Array, thresholds: Array, out: Array) -> None:
    """Singular value thresholding of each matrix."""
    spectra = decompose(stack, thresholds)
    reweight(stack, spectra, 1 - spectra.clipped(thresholds), out)


def row_blocks(count: int, rows: int) -> int:
    """Into how many tasks to cut each matrix. The thread count plays no part, so results repeat."""
    return max(min(-(-_TASKS // count), rows // 128) // 2 * 2, 1)


@inner
def row_range(rows: int, part: int, parts: int) -> tuple[int, int]:
    return rows * part // parts, rows * (part + 1) // parts


@parallel_kernel
def _partial_grams(
    worker: int,
    workers: int,
    stack: Array,
    pending: Array,
    widths: Array,
    leads: Array,
    grams: Array,
) -> None:
    parts = grams.shape[1]
    for task in range(worker, len(grams) * parts, workers):
        job, part = divmod(task, parts)
        m = pending[job]
        gram_matrix(stack[m % len(stack)], widths[m], leads[m], part, parts, grams[job, part])


@parallel_kernel
def _decompose(
    worker: int,
    workers: int,
    stack: Array,
    pending: Array,
    widths: Array,
    leads: Array,
    grams: Array,
    floors: Array,
    accuracy: Array,
    values: Array,
    vectors: Array,
    ranks: Array,
) -> None:
    for job, m in enumerate(pending):
        turn = job % (2 * workers)  # Dealt back and forth, since the widest come first.
        if worker != min(turn, 2 * workers - 1 - turn):
            continue
        width = widths[m]
        gram = np.empty((width, width), grams.dtype)
        entries = gram.reshape(-1)
        if grams.size:
            for i in range(len(entries)):
                entries[i] = grams[job, 0, i]
            for part in range(1, grams.shape[1]):
                for i in range(len(entries)):
                    entries[i] += grams[job, part, i]
        else:
            gram_matrix(stack[m % len(stack)], width, leads[m], np.intp(0), np.intp(1), entries)
        basis = vectors[m].reshape(-1)[: width * width].reshape(width, width)
        ranks[m] = leading_eigenpairs(gram, floors[m], accuracy[m], values[m], basis)


@parallel_kernel
def _reweight(
    worker: int,
    workers: int,
    stack: Array,
    pending: Array,
    widths: Array,
    leads: Array,
    vectors: Array,
    ranks: Array,
    gains: Array,
    rest: float,
    like: Array,
    out: Array,
) -> None:
    parts = workers if len(pending) < 4 * workers else 1
    for task in range(worker, len(pending) * parts, workers):
        m, part = pending[task // parts], task % parts
        width, rank, source = widths[m], ranks[m], vectors[m].reshape(-1)
        height, most = stack.shape[1] // width, max(_BLOCK_ROWS, _BLOCK_ENTRIES // width)
        blocks, transposed = (
            min(2 * -(-height // (2 * most)), height),
            is_transposed(width, leads[m]),
        )
        basis, scaled = np.empty((rank, width), like.dtype), np.empty((rank, width), like.dtype)
        for j in range(rank):
            vector = source[j * width :]
            for i in range(width):
                basis[j, i], scaled[j, i] = vector[i], gains[m, j] * vector[i]

        # At a high rank, one product with the whole operator is cheaper than two thin ones.
        whole = (rank + height) * width < 2 * height * rank
        operator = np.empty((width * whole, width), like.dtype)
        if whole:
            _operator(basis, scaled, rest, operator)
        before, after = np.empty(most * width, like.dtype), np.empty(most * width, like.dtype)
        for number in range(blocks * part // parts, blocks * (part + 1) // parts):
            start, stop = row_range(height, number, blocks)
            runs, rows = block_runs(stack.shape[1], width, leads[m], start, stop), stop - start
            unfold_block(stack[m % len(stack)], runs, before)
            if whole:
                _times(before, rows, transposed, operator, PLAIN, after, 0.0)
            else:
                _times(before, rows, transposed, basis, ADJOINT, after, 0.0)
                _times(after, rows, transposed, scaled, PLAIN, before, rest)
            fold_block(after if whole else before, runs, out[m])


@inner
def _operator(basis: Array, scaled: Array, rest: float, out: Array) -> None:
    """out = basis^H scaled + rest * I, which is Hermitian, so half of it is mirrored."""
    rank, width = basis.shape
    for top in range(0, width, _STRIP):
        rows, left, strip = min(_STRIP, width - top), basis.reshape(-1)[top:], out[top:]
        sizes = top + rows, rows, rank
        gemm((PLAIN, ADJOINT, *sizes, 1.0, scaled, width, left, width, 0.0, strip, width))
    for i in range(width):
        out[i, i] += rest
        for j in range(i):
            out[j, i] = out[i, j].conjugate()


@inner
def _times(
    block: Array, rows: int, transposed: bool, factor: Array, op: Any, out: Array, keep: float
) -> None:
    """out = block @ op(factor) + keep * out, for flat blocks that may hold their adjoints."""
    depth, cols = factor.shape if op == PLAIN else factor.shape[::-1]
    source, target = block[: rows * depth], out[: rows * cols]
    if transposed:
        flipped = ADJOINT if op == PLAIN else PLAIN
        multiply(
            factor,
            flipped,
            source.reshape(depth, rows),
            PLAIN,
            target.reshape(cols, rows),
            1.0,
            keep,
        )
    else:
        multiply(
            source.reshape(rows, depth), PLAIN, factor, op, target.reshape(rows, cols), 1.0, keep
        )
