"""The leading eigenpairs of one Gram matrix.

Thresholding needs every eigenvalue but only some vectors. LAPACK reduces the matrix and finds the
values. Its tridiagonal solvers find all the vectors, or find some slowly, so that one step is ours:
twisted factorisations, vectorised across the eigenvalues. It halves the time of `heevd`.
"""

import numpy as np

from .folding import block_runs, is_transposed, unfold_block
from .lapack import ADJOINT, LEFT, LOWER, PLAIN, herk, hetrd, sterf, unmtr
from .runtime import Array, kernel

UNRESOLVED = -1
_EPS = float(np.finfo(np.float64).eps)
_GRAM_ROWS, _GRAM_ENTRIES = 192, 2**13


@kernel
def gram_matrix(tensor: Array, width: int, lead: int, part: int, parts: int, gram: Array) -> None:
    """One triangle of M^H M, for one part of the rows of the unfolding M, in `gram`'s precision."""
    height, step = tensor.size // width, max(_GRAM_ROWS, _GRAM_ENTRIES // width)
    first, last = height * part // parts, height * (part + 1) // parts
    block = np.empty(min(last - first, step) * width, gram.dtype)
    for start in range(first, last, step):
        rows, beta = min(step, last - start), 1.0 if start > first else 0.0
        unfold_block(tensor, block_runs(tensor.size, width, lead, start, start + rows), block)
        side, spacing = (ADJOINT, rows) if is_transposed(width, lead) else (PLAIN, width)
        herk((LOWER, side, width, rows, 1.0, block, spacing, beta, gram, width))


@kernel
def leading_eigenpairs(
    gram: Array, floor: float, accuracy: float, values: Array, vectors: Array
) -> int:
    """Find a matrix's singular values, and its right vectors above `floor`, from its Gram matrix.

    Returns the number of vectors, or UNRESOLVED where rounding would move the thresholded matrix by
    more than `accuracy`. `gram` is overwritten.
    """
    width = len(gram)
    diagonal, beside = np.empty(width), np.empty(width)
    tau, info = np.empty(width, gram.dtype), np.empty(1, np.int32)
    work = np.empty(64 * width + 4160, gram.dtype)
    live, trace = width, 0.0
    for i in range(width):
        trace += gram[i, i].real
    for i in range(width):  # A blank column's singular value is zero, however coarse the rest are.
        live -= gram[i, i].real < 1e-28 * trace
    hetrd((LOWER, width, gram, width, diagonal, beside, tau, work, 8 * width, info))
    squares, scratch = np.empty(width), np.empty(width)
    if not _bisect_few(diagonal, beside, floor * floor, squares):
        for i in range(width):
            squares[i], scratch[i] = -diagonal[i], beside[i]
        sterf((width, squares, scratch, info))  # Negated, so that the largest comes first.
        for i in range(width):
            squares[i] = -squares[i]
    rank = 0
    for i in range(width):
        values[i] = np.sqrt(max(squares[i], 0.0)) if i < live else 0.0
        rank += values[i] > floor

    rounding = _EPS * squares[0]
    accuracy = max(accuracy, 1e-12 * values[0])
    finest = max(floor if floor < np.inf else 0.0, values[max(live - 1, 0)], np.sqrt(rounding))
    in_range = 1e-280 < squares[0] < np.inf or (squares[0] == 0 and 1e-140 < accuracy < np.inf)
    if info[0] or not in_range or rounding > accuracy * finest:
        return UNRESOLVED
    if rank == 0:
        return 0

    real = _tridiagonal_vectors(diagonal, beside, squares[:rank])
    if not _orthonormalise(real, squares, rounding / accuracy):
        return UNRESOLVED
    found = np.empty((rank, width), gram.dtype)
    for j in range(rank):
        for i in range(width):
            found[j, i] = real[j, i]
    unmtr((LEFT, LOWER, PLAIN, width, rank, gram, width, tau, found, width, work, work.size, info))
    for j in range(rank):
        for i in range(width):
            vectors[j, i] = found[j, i]
    return rank


@kernel
def _bisect_few(diagonal: Array, beside: Array, least: float, squares: Array) -> bool:
    """Find just the eigenvalues above `least`, all at once, unless they are none or too many."""
    width, top = len(diagonal), 0.0
    pivots, above, shifts = np.empty(width + 16), np.empty(width + 16), np.empty(width + 16)
    shifts[0] = least
    _count_above(diagonal, beside, shifts[:1], pivots, above)
    count = int(above[0])
    if not 0 < count < 0.7 * width:
        return False
    for i in range(width):
        top = max(
            top,
            diagonal[i]
            + (abs(beside[i - 1]) if i else 0)
            + (abs(beside[i]) if i < width - 1 else 0),
        )
    lanes, step = -(-count // 16) * 16, (top - least) / 2
    for j in range(lanes):
        shifts[j] = least + step
    for _ in range(53):
        _count_above(diagonal, beside, shifts[:lanes], pivots, above)
        step /= 2
        for j in range(lanes):
            shifts[j] += step if above[j] > j else -step
    for j in range(width):
        squares[j] = shifts[j] if j < count else 0.0
    return True


@kernel
def _count_above(
    diagonal: Array, beside: Array, shifts: Array, pivots: Array, above: Array
) -> None:
    """Sturm's count. A zero pivot needs no care, since infinities then do the right thing."""
    for j in range(len(shifts)):
        pivots[j], above[j] = 1.0, 0.0
    for i in range(len(diagonal)):
        entry, coupling = diagonal[i], beside[i - 1] ** 2 + 1e-300 if i else 0.0
        for j in range(len(shifts)):
            pivots[j] = entry - shifts[j] - coupling / pivots[j]
            above[j] += pivots[j] >= 0


@kernel
def _tridiagonal_vectors(diagonal: Array, beside: Array, shifts: Array) -> Array:
    """One unnormalised eigenvector per eigenvalue, as rows (Fernando's twisted factorisation)."""
    width, count = len(diagonal), len(shifts)
    tiny = _EPS**2 * shifts[0]
    down, up = np.empty((width, count)), np.empty((width, count))  # Pivots from either end.
    last = width - 1
    for j in range(count):
        down[0, j] = _nonzero(diagonal[0] - shifts[j], tiny)
        up[last, j] = _nonzero(diagonal[last] - shifts[j], tiny)
    for i in range(last):
        k = last - 1 - i
        for j in range(count):
            pivot = diagonal[i + 1] - shifts[j] - beside[i] * (beside[i] / down[i, j])
            down[i + 1, j] = _nonzero(pivot, tiny)
        for j in range(count):
            pivot = diagonal[k] - shifts[j] - beside[k] * (beside[k] / up[k + 1, j])
            up[k, j] = _nonzero(pivot, tiny)

    vectors = np.empty((count, width))
    for j in range(count):
        twist, least = 0, np.inf
        for i in range(width):
            defect = abs(down[i, j] + up[i, j] - (diagonal[i] - shifts[j]))
            if defect < least:
                twist, least = i, defect
        vectors[j, twist] = 1.0
        for i in range(twist - 1, -1, -1):
            vectors[j, i] = -beside[i] / down[i, j] * vectors[j, i + 1]
        for i in range(twist, last):
            vectors[j, i + 1] = -beside[i] / up[i + 1, j] * vectors[j, i]
    return vectors


@kernel
def _nonzero(pivot: float, tiny: float) -> float:
    return pivot if abs(pivot) > tiny else tiny


@kernel
def _orthonormalise(vectors: Array, squares: Array, blur: float) -> bool:
    """Separate vectors whose eigenvalues nearly tie. False if two of them came out alike."""
    count, width = vectors.shape
    for j in range(count):
        vector = vectors[j]
        before = _dot(vector, vector)
        for k in range(j - 1, -1, -1):
            if squares[k] - squares[j] > 10 * blur * np.sqrt(squares[k]):
                break
            overlap = _dot(vector, vectors[k])
            for i in range(width):
                vector[i] -= overlap * vectors[k, i]
        after = _dot(vector, vector)
        if not 0.9 * before < after < np.inf:
            return False
        scale = 1 / np.sqrt(after)
        for i in range(width):
            vector[i] *= scale
    return True


@kernel
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
