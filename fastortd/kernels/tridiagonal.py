"""The leading eigenpairs of a real tridiagonal matrix of trace one, many at a time.

LAPACK's solvers find all the pairs, or find some of them one by one. These loops run across the
eigenvalues instead, so they vectorise. `beside[i]` joins entries i - 1 and i, and is zero at
both ends.
"""

from typing import Any

import numpy as np

from .lanes import BATCH, batch_of, load_batch, store, where
from .runtime import Array, inlined, inner

EPS = float(np.finfo(np.float64).eps)


@inner
def eigenvalues_above(diagonal: Array, beside: Array, least: float, found: Array) -> int:
    """Write those above `least` in descending order, and return how many there are.

    Brackets are split until each holds one. Ostrowski's square-root step, which converges cubically
    and never jumps over an eigenvalue, then takes over.
    """
    width = len(diagonal)
    points, above = np.empty(width + BATCH), np.empty(width + BATCH)
    curvatures, active = np.empty(width + BATCH), np.empty(width, np.intp)
    for j in range(len(points)):
        points[j] = least
    _probe(diagonal, beside, points, np.intp(1), above, curvatures)
    count = pending = int(above[0])
    low, high, steps = np.empty(count), np.empty(count), np.empty(count)
    for j in range(count):
        active[j], low[j], high[j], steps[j] = j, least, 1.0 + 1e-9, 0.0
    while pending:
        for slot in range(pending):
            j = active[slot]
            if not steps[j]:
                first = last = j
                while first and low[first - 1] < high[j]:
                    first -= 1
                while last + 1 < count and high[last + 1] > low[j]:
                    last += 1
                share, ratio = (last + 1 - j) / (last - first + 2), high[j] / low[j]
                found[j] = low[j] * (ratio**share if ratio > 4 else 1 + (ratio - 1) * share)
            points[slot] = found[j]
        _probe(diagonal, beside, points, pending, above, curvatures)
        _narrow(points[:pending], above, low, high)

        probed, pending = pending, 0
        for slot in range(probed):
            j, step = active[slot], 1 / np.sqrt(curvatures[slot])
            alone = (j == 0 or low[j - 1] >= high[j]) and (j == count - 1 or high[j + 1] <= low[j])
            before, tolerance = steps[j], EPS * (found[j] + 1e-3)
            closing_in = low[j] <= found[j] <= high[j] and 0 < step < (0.5 * before or 1.0)
            steps[j] = step if alone and closing_in else 0.0
            found[j] += steps[j] if above[slot] > j else -steps[j]
            found[j] = min(max(found[j], low[j]), high[j])
            arrived = steps[j] > 0 and step**4 < 0.01 * tolerance * before**3
            if not arrived and high[j] - low[j] > 4 * tolerance:
                active[pending] = j
                pending += 1
    return count


@inner
def _narrow(points: Array, above: Array, low: Array, high: Array) -> None:
    """Every count says something about every bracket."""
    for slot in range(len(points)):
        count = min(int(above[slot]), len(low))
        if count:
            low[count - 1] = max(low[count - 1], points[slot])
        if count < len(low):
            high[count] = min(high[count], points[slot])
    for j in range(1, len(low)):
        high[j] = min(high[j], high[j - 1])
        low[-1 - j] = max(low[-1 - j], low[-j])


@inner
def _probe(
    diagonal: Array, beside: Array, points: Array, count: int, above: Array, curvatures: Array
) -> None:
    """Count the eigenvalues above each point, and sum 1 / distance^2 over all of them.

    A zero pivot needs no care: the count stays right, and the sum becomes NaN.
    """
    for first in range(0, count, BATCH):
        point = load_batch(points, first)
        inverse = slope = bend = positive = curvature = batch_of(0.0)
        for i in range(len(diagonal)):  # Each pivot, and its two derivatives over itself.
            carried = (beside[i] ** 2 + 1e-300) * inverse
            inverse = 1.0 / (diagonal[i] - point - carried)
            bend = carried * (bend - 2.0 * slope * slope) * inverse
            slope = (carried * slope - 1.0) * inverse
            positive = positive + (inverse > 0.0)
            curvature = curvature + slope * slope - bend
        store(above, first, positive)
        store(curvatures, first, curvature)


@inner
def eigenvectors(diagonal: Array, beside: Array, values: Array, columns: Array) -> float:
    """Unit vectors by Fernando's twisted factorisation. Returns their largest residual.

    `values` and the rows of `columns` have a batch to spare.
    """
    width, count, worst = len(diagonal), columns.shape[1] - BATCH, 0.0
    # The multipliers that lead to each entry from the one below it, and from the one above.
    upward, downward = np.empty(width * BATCH), np.empty(width * BATCH)
    norms, defects, zero = np.empty(BATCH), np.empty(BATCH), batch_of(0.0)
    for first in range(0, count, BATCH):
        shift, top, bottom = load_batch(values, first), zero, zero
        for i in range(width):
            k = width - 1 - i
            top = -beside[i + 1] / _nonzero(diagonal[i] - shift + beside[i] * top)
            bottom = -beside[k] / _nonzero(diagonal[k] - shift + beside[k + 1] * bottom)
            store(upward, i * BATCH, top)
            store(downward, k * BATCH, bottom)
        least, twist = batch_of(np.inf), zero
        for i in range(width):
            top = beside[i] * load_batch(upward, max(i - 1, 0) * BATCH)
            bottom = beside[i + 1] * load_batch(downward, min(i + 1, width - 1) * BATCH)
            defect = diagonal[i] - shift + top + bottom
            smaller = defect * defect < least
            least, twist = where(smaller, defect * defect, least), where(smaller, float(i), twist)

        entry = norm = zero
        for i in range(width - 1, -1, -1):
            entry = where(float(i) < twist, load_batch(upward, i * BATCH) * entry, 1.0)
            store(upward, i * BATCH, entry)
        for i in range(width):
            onward = load_batch(downward, i * BATCH) * entry
            entry = where(twist < float(i), onward, load_batch(upward, i * BATCH))
            store(upward, i * BATCH, entry)
            norm = norm + entry * entry
        store(norms, 0, norm)
        store(defects, 0, least / norm)
        for j in range(min(BATCH, count - first)):
            worst = max(worst, defects[j]) if norms[j] < np.inf else np.inf
            norms[j] = 1 / np.sqrt(norms[j])
        for i in range(width):
            entry = load_batch(upward, i * BATCH) * load_batch(norms, 0)
            store(columns, i * columns.shape[1] + first, entry)
    return np.sqrt(worst)


@inlined
def _nonzero(pivot: Any) -> Any:
    return where(pivot * pivot < EPS**4, EPS**2, pivot)
