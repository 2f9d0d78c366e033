"""The entry-wise half of an iteration of TensorLy's `robust_pca`, in one pass."""

import numpy as np

from .lanes import square
from .runtime import Array, parallel_kernel

BLOCK = 2048


@parallel_kernel
def update_entries(
    worker: int,
    workers: int,
    X: Array,
    weights: Array,
    threshold: float,
    decay: float,
    D: Array,
    E: Array,
    U: Array,
    counts: Array,
    clipped: Array,
    modes: Array,
    energies: Array,
) -> None:
    """Advance D, E and U, the multiplier of X = D + E over mu. `decay` is this mu over the next.

    Row m of `modes` stands for `counts[m]` modes, and thresholding has just removed `clipped[m]`
    from it. It is replaced by the next tensor to threshold. By block, `energies` gets the squares
    of X - D - E, then those of each thresholded tensor less D, or NaN if `clipped` is `modes`.
    """
    blocks, order, shared = len(energies), counts.sum(), np.empty(BLOCK, X.dtype)
    share, limits = 1 / (order + 1), np.empty(BLOCK)
    for i in range(BLOCK):
        limits[i] = threshold
    for block in range(blocks * worker // workers, blocks * (worker + 1) // workers):
        start = block * BLOCK
        x, weight = X[start : start + BLOCK], weights[start : start + BLOCK]
        d, e, u = D[start:], E[start:], U[start:]
        for i in range(len(x)):
            shared[i] = x[i] + u[i] - e[i] + order * d[i]
        for m in range(len(modes)):
            removed, count = clipped[m, start:], counts[m]
            for i in range(len(x)):
                shared[i] -= count * removed[i]
        # Loops vectorise only if they touch few arrays.
        for i in range(len(x)):
            new = shared[i] * share
            shared[i], d[i] = new + decay * (new - d[i]), new
        for i in range(len(x)):
            e[i] = x[i] - d[i] + u[i]
        for i in range(len(weight)):
            limits[i] = threshold * weight[i]
        energy = 0.0
        for i in range(len(x)):
            excess, limit = e[i], limits[i]
            kept = excess * (limit / abs(excess)) if abs(excess) > limit else excess
            energy += square(kept - u[i])
            e[i], u[i] = excess - kept, decay * kept
        energies[block, 0] = energy
        for m in range(len(modes)):
            removed, tensor, energy = clipped[m, start:], modes[m, start:], 0.0
            if clipped.ctypes.data == modes.ctypes.data:
                for i in range(len(x)):
                    tensor[i] = shared[i] + decay * tensor[i]
                energies[block, 1 + m] = np.nan
                continue
            for i in range(len(x)):
                energy += square(tensor[i] - removed[i] - d[i])
            for i in range(len(x)):
                tensor[i] = shared[i] + decay * removed[i]
            energies[block, 1 + m] = energy
