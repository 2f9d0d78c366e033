"""The passes of one OR-TPCA iteration over the Fourier slices; see `solvers.pursuit` for the maths.

Slices are (samples, width). `along[0, f]` and `along[1, f]` hold, a row per leading singular vector
of slice f, the conjugated coordinates of the data X and of the state Z. Rows have a batch to
spare.
"""

import numpy as np

from .lanes import BATCH, batch_of, load_batch, store
from .lapack import ADJOINT, PLAIN, multiply
from .runtime import Array, inner, parallel_kernel
from .thresholding import row_range

_BLOCK_ROWS = 128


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
    subtract: bool,
    along: Array,
    sums: Array,
) -> None:
    """Split X and Z along and across the leading vectors, and take each sample's inner products.

    `clipped` is the share of each singular value that thresholding removes. With P = Z - L and
    R = X - L, `sums[:, f, j]` gets RR, RP, PP and XP along the vectors, then XX, XZ and ZZ across.
    To `subtract` the products along from the whole ones halves the work, and the digits.
    """
    real, width, stride = X.real.dtype, X.shape[2], along.shape[3]
    totals, across = np.empty((7, 2 * _BLOCK_ROWS)), np.empty((2, _BLOCK_ROWS, width), X.dtype)
    for task in range(worker, len(X) * parts, workers):
        f, part = divmod(task, parts)
        first, last = row_range(X.shape[1], part, parts)
        rank, basis, pair = ranks[f], vectors[f, : ranks[f]], X.itemsize // X.real.itemsize
        for start in range(first, last, _BLOCK_ROWS):
            rows = min(_BLOCK_ROWS, last - start)
            for k in range(2):
                block = (Z if k else X)[f, start : start + rows]
                coordinates = along[k, f, :rank, start : start + rows]
                multiply(basis, PLAIN, block, ADJOINT, coordinates, 1.0, 0.0)
                if not subtract:
                    rest = across[k, :rows]
                    for j in range(rows):
                        for i in range(width):
                            rest[j, i] = block[j, i]
                    multiply(coordinates, ADJOINT, basis, PLAIN, rest, -1.0, 1.0)
            x, z = along[0, f, 0, start:].view(real), along[1, f, 0, start:].view(real)
            _sum_along(x, z, pair * rows, pair * stride, clipped[f, :rank], totals)
            left = (X[f, start:] if subtract else across[0]).view(real)
            right = (Z[f, start:] if subtract else across[1]).view(real)
            for j in range(rows):
                xx = xz = zz = 0.0
                for i in range(pair * width):
                    xx += left[j, i] * left[j, i]
                    xz += left[j, i] * right[j, i]
                    zz += right[j, i] * right[j, i]
                for k, whole in enumerate((0.0, 0.0, 0.0, 0.0, xx, xz, zz)):
                    own = totals[k, pair * j] + (totals[k, pair * j + 1] if pair == 2 else 0.0)
                    sums[k, f, start + j] = own if k < 4 else whole - subtract * own


@inner
def _sum_along(x: Array, z: Array, count: int, stride: int, shares: Array, totals: Array) -> None:
    """The seven inner products over the leading vectors, with real and imaginary parts apart."""
    for j in range(0, count, BATCH):
        rr = rp = pp = xp = xx = xz = zz = batch_of(0.0)
        for i in range(len(shares)):
            data, state = load_batch(x, i * stride + j), load_batch(z, i * stride + j)
            p = shares[i] * state
            r = data - state + p
            rr, rp, pp, xp = rr + r * r, rp + r * p, pp + p * p, xp + data * p
            xx, xz, zz = xx + data * data, xz + data * state, zz + state * state
        for k, batch in enumerate((rr, rp, pp, xp, xx, xz, zz)):
            store(totals, k * totals.shape[1] + j, batch)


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
