"""Sums along fibres, for telling bad fibres from noise and from bad entries that cross them."""

import numpy as np

from .runtime import Array, parallel_kernel

CAP = 4.0


@parallel_kernel
def fibre_sums(
    worker: int, workers: int, values: Array, cover: Array, own: Array, sums: Array
) -> None:
    """Add up each fibre [i, :, k] over the entries that nothing else covers.

    `cover` counts what explains each entry, and `own` is the fibre's own part in that. `sums` gets
    the count, the sum and energy with entries clipped at CAP, the whole energy, and the peak
    square.
    """
    before, length, after = values.shape
    cap = np.float32(CAP)
    for i in range(before * worker // workers, before * (worker + 1) // workers):
        if after == 1:
            count = total = capped = energy = peak = np.float32(0)
            for j in range(length):
                free = np.float32(cover[i, j, 0] == own[i, 0])
                value = free * values[i, j, 0]
                clipped = min(max(value, -cap), cap)
                count, total, capped = count + free, total + clipped, capped + clipped * clipped
                energy, peak = energy + value * value, max(peak, value * value)
            sums[0, i, 0], sums[1, i, 0], sums[2, i, 0] = count, total, capped
            sums[3, i, 0], sums[4, i, 0] = energy, peak
            continue
        for j in range(length):
            for k in range(after):
                free = np.float32(cover[i, j, k] == own[i, k])
                value = free * values[i, j, k]
                clipped = min(max(value, -cap), cap)
                sums[0, i, k] += free
                sums[1, i, k] += clipped
                sums[2, i, k] += clipped * clipped
                sums[3, i, k] += value * value
                sums[4, i, k] = max(sums[4, i, k], value * value)
