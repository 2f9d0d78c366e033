"""The entry-wise half of an iteration of TensorLy's `robust_pca`, in one pass."""

from .runtime import Array, parallel_kernel

BLOCK = 4096


@parallel_kernel
def update_entries(
    worker: int,
    workers: int,
    X: Array,
    weights: Array,
    order: int,
    threshold: float,
    decay: float,
    D: Array,
    E: Array,
    U: Array,
    clipped: Array,
    energies: Array,
) -> None:
    """Advance D, E and U, the multiplier of X = D + E over mu. `decay` is this mu over the next.

    `clipped` brings the sum of what thresholding removed from each mode, and takes away the part of
    the next matrices that they share. `energies` gets the squares of X - D - E by block.
    """
    blocks = len(energies)
    for block in range(blocks * worker // workers, blocks * (worker + 1) // workers):
        part = slice(block * BLOCK, (block + 1) * BLOCK)
        x = X[part]
        d = D[part]
        e = E[part]
        u = U[part]
        shared = clipped[part]
        weight = weights[part]
        energy = 0.0
        for i in range(len(x)):
            new = (x[i] + u[i] - e[i] + order * d[i] - shared[i]) / (order + 1)
            excess = x[i] - new + u[i]
            size, limit = abs(excess), threshold * weight[i] if len(weights) else threshold
            kept = excess * (limit / size) if size > limit else excess
            energy += abs(kept - u[i]) ** 2
            shared[i] = new + decay * (new - d[i])
            d[i], e[i], u[i] = new, excess - kept, decay * kept
        energies[block] = energy
