"""The low-rank penalties, as the consensus step sees them.

A penalty is a weighted sum of nuclear norms. Each term has its own copy of the tensor, flat, with
the modes rotated so that the first `leads[m]` entries' worth of them come last.
"""

from collections import defaultdict
from math import prod
from typing import Protocol

import numpy as np

from ..fourier import Fourier, tall
from ..kernels.runtime import Array
from ..kernels.thresholding import decompose, reweight


class LowRankNorm(Protocol):
    leads: list[int]

    def clip(self, copies: Array, penalty: float, accuracy: float, out: Array) -> float:
        """Write what thresholding at `penalty` takes from each copy; return the rest's norm."""

    def value(self, copies: Array, accuracy: float) -> float:
        """The norm, with each term taken of its own copy."""

    def dual_value(self, copies: Array) -> float:
        """The largest spectral norm among the copies, each over its term's weight."""


class TubalNorm:
    """The tubal nuclear norm of an (a, b, *tubes) tensor."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.leads, self._shape, self._fourier = [1], shape, Fourier(shape[2:])

    def clip(self, copies: Array, penalty: float, accuracy: float, out: Array) -> float:
        spectrum, weights = self._spectrum(copies), self._fourier.weights
        norm = _clip(spectrum, None, weights, penalty, accuracy, spectrum)
        self._fourier.inverse(spectrum, out=tall(out.reshape(self._shape)))
        return norm

    def value(self, copies: Array, accuracy: float) -> float:
        return _nuclear_norm(self._spectrum(copies), None, self._fourier.weights, accuracy)

    def dual_value(self, copies: Array) -> float:
        return _spectral_norm(self._spectrum(copies), None, self._fourier.weights)

    def _spectrum(self, copies: Array) -> Array:
        return self._fourier.forward(tall(copies.reshape(self._shape)))


def _clip(
    stack: Array, widths: Array | None, weights: Array, penalty: float, accuracy: float, out: Array
) -> float:
    thresholds = penalty * weights
    spectra = decompose(stack, thresholds, accuracy * thresholds, widths)
    clipped = spectra.clipped(thresholds)
    reweight(stack, spectra, clipped, out, rest=1.0)
    return float(weights @ np.sum(spectra.values * (1 - clipped), axis=1))


def _nuclear_norm(stack: Array, widths: Array | None, weights: Array, accuracy: float) -> float:
    return float(weights @ decompose(stack, np.inf, accuracy, widths).values.sum(axis=1))


def _spectral_norm(stack: Array, widths: Array | None, weights: Array) -> float:
    # The largest singular value is accurate however coarse the small ones are.
    return float(np.max(decompose(stack, np.inf, np.inf, widths).values[:, 0] / weights))


class UnfoldingNorm:
    """A weighted sum of the nuclear norms of unfoldings.

    `terms` maps (first, count) to a weight: `count` modes from `first` on, cyclically, make one
    side of the matrix. Unfoldings that are each other's transposes become one term.
    """

    def __init__(self, shape: tuple[int, ...], terms: dict[tuple[int, int], float]) -> None:
        order, size = len(shape), prod(shape)
        merged: dict[tuple[int, int], float] = defaultdict(float)
        for (first, count), weight in terms.items():
            side = prod((shape * 2)[first : first + count])
            # The short side goes last, so the rotation starts at the long one.
            layouts = (side, (first + count) % order), (size // side, first)
            width, start = min(layouts)
            merged[width, prod(shape[:start])] += weight
        kept = sorted((key for key, weight in merged.items() if weight > 0), reverse=True)
        self.leads = [lead for _, lead in kept]
        self.widths = np.array([width for width, _ in kept])
        self.weights = np.array([merged[key] for key in kept])

    def clip(self, copies: Array, penalty: float, accuracy: float, out: Array) -> float:
        return _clip(copies, self.widths, self.weights, penalty, accuracy, out)

    def value(self, copies: Array, accuracy: float) -> float:
        return _nuclear_norm(copies, self.widths, self.weights, accuracy)

    def dual_value(self, copies: Array) -> float:
        return _spectral_norm(copies, self.widths, self.weights)
