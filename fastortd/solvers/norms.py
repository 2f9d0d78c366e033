"""The low-rank penalties, as the splitting steps see them.

A penalty is a weighted sum of nuclear norms, and each term works on its own copy of the tensor.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import cast

import numpy as np

from ..fourier import Fourier
from ..kernels.copies import add_to_each
from ..kernels.runtime import Array, thread_map
from ..kernels.subspace_iteration import proven_norm
from ..kernels.thresholding import Spectra, decompose, reweight
from ..unfoldings import Unfolding


class LowRankNorm(ABC):
    copies: int
    weights: Array  # One per matrix of the stack.
    layouts: Array
    _spectra: Spectra | None = None
    _may_iterate, _last_excess = True, 0.1

    @abstractmethod
    def clip(self, copies: Array, penalty: float, accuracy: float, out: Array) -> float:
        """Write what thresholding at `penalty` takes from each copy; return the rest's norm."""

    @abstractmethod
    def dual_size(self, size: int) -> float:
        """The size of the entries of a tensor that has a flat spectrum and a dual norm of one."""

    @abstractmethod
    def _stack(self, copies: Array) -> Array:
        """The matrices whose nuclear norms are summed."""

    def value(self, tensor: Array, accuracy: float) -> float:
        """The norm, to about this relative accuracy, or a close upper bound on it."""
        total, stack = 0.0, self._stack(tensor[None])
        for part, hint in self._batches():
            layouts = self.layouts[part]
            if hint:
                norms = thread_map(partial(_nuclear_bound, stack, hint), range(len(layouts)))
            else:
                allowed = accuracy * float(np.linalg.norm(tensor)) / stack[0].size ** 0.25
                norms = decompose(stack, np.inf, allowed, layouts).values.sum(axis=1).tolist()
            total += float(self.weights[part] @ norms)
        return total

    def dual_bound(self, duals: Array, change: Array, penalty: float, accuracy: float) -> float:
        """An upper bound on the dual norm of sum(duals) / penalty + change."""
        ratios = np.empty(len(self.weights))
        for part, hint in self._batches():
            own, limits = duals[part], penalty * self.weights[part]
            stack = self._stack(
                add_to_each(penalty / len(duals), change, [(1.0, own)], np.empty_like(own))
            )
            largest = hint and _proven_norms(stack, hint, limits, 10 * accuracy)
            if not largest:  # The largest singular value is accurate however coarse the rest are.
                largest = decompose(stack, np.inf, np.inf, self.layouts[part]).values[:, 0].tolist()
            ratios[part] = np.array(largest) / limits
            del stack
        if self._spectra:
            # Subspace iteration can miss a crowd of values just above the threshold, for good.
            excess = ratios[self._spectra.are_few()].max(initial=1.0) - 1
            self._may_iterate &= bool(excess <= max(100 * accuracy, self._last_excess / 2))
            self._last_excess = excess
        return float(ratios.max())

    def _batches(self) -> Iterator[tuple[slice, Spectra | None]]:
        """Large copies go two at a time, to save memory. A hint comes where ranks are low."""
        count = self.copies
        step = 2 if self._spectra and self._size > 2**21 else count
        for first in range(0, count, step):
            part = slice(first, first + step) if count > 1 else slice(None)
            hint = self._spectra and self._spectra.part(part)
            yield part, hint if hint and hint.are_few().all() else None

    def _clip_stack(self, stack: Array, penalty: float, accuracy: float, out: Array) -> float:
        thresholds = penalty * self.weights
        hint, self._size = self._spectra or Spectra.empty(self.layouts, stack.dtype), stack[0].size
        spectra = decompose(
            stack,
            thresholds,
            accuracy * thresholds,
            self.layouts,
            hint if self._may_iterate else None,
        )
        clipped, self._spectra = spectra.clipped(thresholds), spectra
        reweight(stack, spectra, clipped, out, rest=1.0, accuracy=30 * accuracy * thresholds)
        return float(self.weights @ np.sum(spectra.values * (1 - clipped), axis=1))


class TubalNorm(LowRankNorm):
    """`weight` times the tubal nuclear norm of a tensor that is stored with mode `first` first."""

    def __init__(self, shape: tuple[int, ...], weight: float = 1.0, first: int = 0) -> None:
        self._shape, self._axes = shape, np.roll(range(len(shape)), first)
        a, b, *tubes = (shape[k] for k in self._axes)
        self._fourier, self.copies = Fourier.of(tuple(tubes)), 1
        self.weights = weight * self._fourier.weights
        self.layouts = np.tile(Unfolding.of((a, b), 0, 1), (len(self.weights), 1))

    def clip(self, copies: Array, penalty: float, accuracy: float, out: Array) -> float:
        spectrum = self._stack(copies)
        norm = self._clip_stack(spectrum, penalty, accuracy, spectrum)
        self._fourier.inverse(spectrum, out=self._view(out))
        return norm

    def dual_size(self, size: int) -> float:
        return float(np.linalg.norm(self.weights) / (size / self.layouts[0, 0]) ** 0.5)

    def _stack(self, copies: Array) -> Array:
        return self._fourier.forward(self._view(copies))

    def _view(self, copies: Array) -> Array:
        return copies.reshape(self._shape).transpose(self._axes)


class UnfoldingNorm(LowRankNorm):
    """A weighted sum of the nuclear norms of unfoldings. Transposed twins become one term."""

    def __init__(self, unfoldings: Iterable[Unfolding], weights: Iterable[float]) -> None:
        merged: dict[Unfolding, float] = defaultdict(float)
        for unfolding, weight in zip(unfoldings, weights, strict=True):
            merged[unfolding] += weight
        kept = sorted((unfolding for unfolding in merged if merged[unfolding] > 0), reverse=True)
        self.copies, self.layouts = len(kept), np.array(kept)
        self.weights = np.array([merged[unfolding] for unfolding in kept])

    def clip(self, copies: Array, penalty: float, accuracy: float, out: Array) -> float:
        return self._clip_stack(copies, penalty, accuracy, out)

    def dual_size(self, size: int) -> float:
        return float(self.weights.sum() / (size / self.layouts[-1, 0]) ** 0.5)

    def _stack(self, copies: Array) -> Array:
        return copies


def _proven_norms(stack: Array, hint: Spectra, limits: Array, margin: float) -> list[float] | None:
    norms = [
        proven_norm(hint.matrix(stack, m), hint.of(m), limits[m], margin)
        for m in range(len(limits))
    ]
    return None if None in norms else cast(list[float], norms)


def _nuclear_bound(stack: Array, spectra: Spectra, m: int) -> float:
    """Exact along the known vectors; across them, the most that the energy there allows."""
    vectors, matrix = spectra.of(m), spectra.matrix(stack, m)
    along, across = [], 0.0
    for block in np.array_split(matrix, len(matrix) // 64):
        along.append(block @ vectors.conj().T)
        across += float(np.linalg.norm(block - along[-1] @ vectors)) ** 2
    return float(np.linalg.svdvals(np.vstack(along)).sum() + np.sqrt(across * matrix.shape[1]))
