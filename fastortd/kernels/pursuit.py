"""The passes of one OR-TPCA iteration over the Fourier slices; see `solvers.pursuit` for the maths.

Slices are (samples, width). `along[0, f]` and `along[1, f]` hold, a row per leading singular vector
of slice f, the conjugated coordinates of the data X and of the state Z.
"""

import numpy as np

from .lapack import ADJOINT, PLAIN, multiply
from .runtime import Array, parallel_kernel
from .thresholding import row_range

_BLOCK_ROWS = 64


@parallel_kernel
def split(
    worker: int,
    workers: int,
    X: Array,
    Z: Array,
    vectors: Array,
    ranks: Array,
    clipped: Array,
    parts: int,
    along: Array,
    sums: Array,
) -> None:
    """Split X and Z along and across the leading vectors, and take each sample's inner products.

    `clipped` is the share of each singular value that thresholding removes. With P = Z - L and
    R = X - L, `sums[:, f, j]` gets RR, RP, PP and XP along the vectors, then XX, XZ and ZZ across.
    """
    for task in range(worker, len(X) * parts, workers):
        f, part = divmod(task, parts)
        first, last = row_range(X.shape[1], part, parts)
        rank, width = ranks[f], X.shape[2]
        basis = vectors[f, :rank]
        across = np.empty((2 * _BLOCK_ROWS, width), X.dtype)
        buffer = np.empty(2 * _BLOCK_ROWS * rank, X.dtype)
        for start in range(first, last, _BLOCK_ROWS):
            rows = min(_BLOCK_ROWS, last - start)
            both = across[: 2 * rows]  # X's rows above Z's, so that each product serves the two.
            for j in range(rows):
                for i in range(width):
                    both[j, i] = X[f, start + j, i]
                for i in range(width):
                    both[rows + j, i] = Z[f, start + j, i]
            coordinates = buffer[: 2 * rows * rank].reshape(rank, 2 * rows)
            multiply(basis, PLAIN, both, ADJOINT, coordinates, 1.0, 0.0)
            multiply(coordinates, ADJOINT, basis, PLAIN, both, -1.0, 1.0)
            for j in range(rows):
                rr = rp = pp = xp = xx = xz = zz = 0.0
                for i in range(rank):
                    x, z = coordinates[i, j], coordinates[i, rows + j]
                    along[0, f, i, start + j], along[1, f, i, start + j] = x, z
                    share = clipped[f, i]
                    p_re, p_im = share * z.real, share * z.imag
                    r_re, r_im = x.real - z.real + p_re, x.imag - z.imag + p_im
                    rr += r_re * r_re + r_im * r_im
                    rp += r_re * p_re + r_im * p_im
                    pp += p_re * p_re + p_im * p_im
                    xp += x.real * p_re + x.imag * p_im
                x_row, z_row = both[j].view(X.real.dtype), both[rows + j].view(X.real.dtype)
                for i in range(len(x_row)):
                    xx += x_row[i] * x_row[i]
                    xz += x_row[i] * z_row[i]
                    zz += z_row[i] * z_row[i]
                for k, total in enumerate((rr, rp, pp, xp, xx, xz, zz)):
                    sums[k, f, start + j] = total


@parallel_kernel
def balance(
    worker: int,
    workers: int,
    along: Array,
    ranks: Array,
    pull: Array,
    distances: Array,
    radii: Array,
    sizes: Array,
    sums: Array,
) -> None:
    """Take a Newton step on each singular value in `sizes`, then gather what the samples' needs.

    The dual coordinates are (x + pull * z) / (size + distance). The step brings their norm over the
    samples to the slice's radius. `sums[:, f, j]` gets sample j's energy and its slope.
    """
    for f in range(worker, len(ranks), workers):
        count = len(distances)
        energies, slopes, squares = sums[0, f], sums[1, f], np.empty(count)
        for j in range(count):
            energies[j] = slopes[j] = 0.0
        for i in range(ranks[f]):
            x, z, size, share = along[0, f, i], along[1, f, i], sizes[f, i], pull[f, i]
            for j in range(count):
                squares[j] = (x[j].real + share * z[j].real) ** 2 + (
                    x[j].imag + share * z[j].imag
                ) ** 2
            if radii.size:
                energy = slope = 1e-300
                for j in range(count):
                    inverse = 1 / (size + distances[j])
                    energy += squares[j] * inverse**2
                    slope += squares[j] * inverse**3
                size = sizes[f, i] = max(
                    size + (np.sqrt(energy) / radii[f] - 1) * energy / slope, 0.0
                )
            for j in range(count):
                inverse = 1 / (size + distances[j])
                energies[j] += squares[j] * inverse**2
                slopes[j] += squares[j] * inverse**3


@parallel_kernel
def propose(
    worker: int,
    workers: int,
    X: Array,
    Z: Array,
    vectors: Array,
    ranks: Array,
    along: Array,
    pull: Array,
    distances: Array,
    sizes: Array,
    penalty: float,
    pull_across: float,
    parts: int,
    move: Array,
) -> None:
    """move = (size + penalty) * dual - Z, where size is zero across the leading vectors."""
    for task in range(worker, len(X) * parts, workers):
        f, part = divmod(task, parts)
        first, last = row_range(X.shape[1], part, parts)
        rank, real = ranks[f], X.real.dtype
        product = np.empty((_BLOCK_ROWS, X.shape[2]), X.dtype)
        buffer = np.empty(_BLOCK_ROWS * rank, X.dtype)
        for start in range(first, last, _BLOCK_ROWS):
            rows = min(_BLOCK_ROWS, last - start)
            distance = distances[start:]
            # Every direction is first treated as lying across; `extra` corrects the leading ones.
            extra = buffer[: rank * rows].reshape(rank, rows)
            for i in range(rank):
                x, z, size = along[0, f, i, start:], along[1, f, i, start:], sizes[f, i]
                for j in range(rows):
                    gain, plain = (size + penalty) / (size + distance[j]), penalty / distance[j]
                    extra[i, j] = (gain - plain) * x[j] + (
                        gain * pull[f, i] - plain * pull_across
                    ) * z[j]
            multiply(extra, ADJOINT, vectors[f, :rank], PLAIN, product[:rows], 1.0, 0.0)
            for j in range(rows):
                x = X[f, start + j].view(real)
                z = Z[f, start + j].view(real)
                leading = product[j].view(real)
                plain, target = penalty / distance[j], move[f, start + j]
                for i in range(len(x)):
                    target[i] = leading[i] + plain * x[i] + (plain * pull_across - 1) * z[i]
