"""A tensor's signal as its ring unfoldings show it: denoising, predicting and filling gaps."""

import numpy as np

from ..kernels.copies import gather
from ..kernels.folding import set_rows
from ..kernels.runtime import Array
from ..kernels.thresholding import Spectra, decompose, reweight
from ..unfoldings import mode_unfoldings, ring_unfoldings
from .noise import noise_level

_CLEAR_GAIN = 0.9
_FILLING_STEPS = 12


class Filters:
    """One filter per unfolding, with the shrinkage that is optimal in white noise.

    (Gavish and Donoho, 2017.) One minus such a filter is the noise variance times the precision
    matrix of a Gaussian model of the data, so the same filters predict entries from the others.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        unfoldings = sorted(set(ring_unfoldings(shape)), reverse=True)
        self._widths = np.array([unfolding.width for unfolding in unfoldings])
        self._spectra = Spectra.empty(unfoldings, np.dtype(float))
        self._stack, self._fitted, self._size = np.empty((0, 0)), 0.0, int(np.prod(shape))
        self._own_unfoldings = {
            k: own for k, own in enumerate(mode_unfoldings(shape)) if own.width == shape[k]
        }
        self._unfoldings = unfoldings
        # The spectral norm of unit noise in the unfolding where that is least.
        self.least_edge = float(
            np.min(np.sqrt(self._widths) + np.sqrt(np.prod(shape) / self._widths))
        )

    def noise_level(self, tensor: Array, measured: float = 1.0) -> float:
        """Only the `measured` share of the entries has noise, and the filters fit some of those."""
        spare = max((measured - self._fitted) / (1 - self._fitted + 1e-9), 0.05 * measured)
        return noise_level(tensor.reshape(-1), self._unfoldings, measured) / spare**0.5

    def fit(self, tensor: Array, noise: float) -> None:
        widths, heights = self._widths[:, None], tensor.size / self._widths[:, None]
        self._edges = noise * (np.sqrt(heights) + np.sqrt(widths))[:, 0]
        self._spectra = decompose(
            tensor[None], self._edges, 0.01 * self._edges, self._unfoldings, self._spectra
        )
        energies = np.maximum(self._spectra.values, self._edges[:, None]) ** 2 / (
            noise**2 * heights
        )
        ratios, above = widths / heights, self._spectra.values > self._edges[:, None]
        self._gains = (
            above * np.sqrt(np.maximum((energies - ratios - 1) ** 2 - 4 * ratios, 0)) / energies
        )
        # The share of the noise that a filter lets through says how far to trust it.
        rank = self._gains.sum(axis=1, keepdims=True)
        passed = (rank * (widths + heights - rank) / tensor.size)[:, 0] + 1e-6
        self._fitted = min(float(passed.min()), 0.9)
        self._trust = passed**-2 / np.sum(passed**-2)

    def residual(self, tensor: Array) -> Array:
        """The tensor less the weighted mean of what the filters make of it."""
        flat, stack = tensor.reshape(-1), self._copies(tensor.dtype)
        reweight(flat[None], self._spectra, -self._trust[:, None] * self._gains, out=stack)
        return gather([(1.0, stack)], np.empty_like(flat), flat).reshape(tensor.shape)

    def specialises_in(self, mode: int) -> bool:
        """Whether the most trusted filter acts on this mode's fibres, as on a cube's spectra."""
        return self._own_unfoldings.get(mode) == self._unfoldings[self._trust.argmax()]

    def fibre_residual(self, rows: Array, known: Array) -> Array:
        """What that filter alone leaves of some such fibres, scaled to keep the noise's size.

        Entries that are not `known` are first predicted from those that are.
        """
        m = int(self._trust.argmax())
        vectors, gains = self._spectra.of(m), self._gains[m, : self._spectra.ranks[m]]
        for _ in range(1 if known.all() else 20):
            passed = (rows @ vectors.T * gains) @ vectors
            rows = np.where(known, rows, passed)
        return (rows - passed) / np.sqrt(self._rejected(m))

    def residual_share(self, dtype: np.dtype) -> Array:
        """How much of each entry's own value ends up in its residual."""
        stack = self._copies(dtype)
        for m, unfolding in enumerate(self._unfoldings):
            set_rows(stack[m], *unfolding, self._trust[m] * self._rejected(m))
        return gather([(1.0, stack)], np.empty(self._size, dtype))

    def denoise(self, tensor: Array) -> Array:
        """Where unfoldings have a clear rank, the estimate is also given those ranks in turn."""
        estimate, ranks = tensor - self.residual(tensor), np.sum(self._gains > 0.5, axis=1)
        clear = [
            m
            for m, rank in enumerate(ranks)
            if 0 < rank < self._widths[m] and self._gains[m, rank - 1] > _CLEAR_GAIN
        ]
        for m in clear if len(self._widths) > 1 else []:
            one, stack = slice(m, m + 1), estimate[None]
            hint = self._spectra.part(one)
            spectra = decompose(
                stack, self._edges[m], 0.01 * self._edges[m], self._unfoldings[one], hint
            )
            reweight(stack, spectra, np.ones_like(spectra.values), out=stack)
        return estimate

    def fill(
        self, tensor: Array, where: Array, values: Array, weights: Array, accuracy: float
    ) -> None:
        """Set `tensor[where]` to its likeliest values given the rest, by conjugate gradients.

        Each is drawn to its entry of `values` by a weight: the noise's variance over its own.
        """
        if not where.size:
            return
        probe = np.zeros_like(tensor)
        scaling = 1 / (self.residual_share(tensor.dtype)[where] + weights + 1e-6)
        solution = tensor[where]
        gradient = weights * (values - solution) - self.residual(tensor)[where]
        direction = scaling * gradient
        energy = float(np.dot(gradient, direction))
        enough = max(1e-3 * energy, accuracy**2 * len(where))
        for _ in range(_FILLING_STEPS):
            if energy <= enough:
                break
            probe[where] = direction
            image = self.residual(probe)[where] + weights * direction
            length = energy / max(float(np.dot(direction, image)), 1e-6 * energy)
            solution += length * direction
            gradient -= length * image
            energy, before = float(np.dot(gradient, scaling * gradient)), energy
            direction = scaling * gradient + energy / before * direction
        # A gap that the rest says almost nothing about must not run away.
        limit = 1.5 * max(tensor.max(), -tensor.min())
        tensor[where] = np.clip(solution, -limit, limit)

    def _rejected(self, m: int) -> Array:
        """The diagonal of one minus filter m."""
        vectors = self._spectra.of(m)
        return np.maximum(1 - self._gains[m, : len(vectors)] @ vectors**2, 1e-9)

    def _copies(self, dtype: np.dtype) -> Array:
        if self._stack.dtype != dtype or not self._stack.size:
            self._stack = np.empty((len(self._widths), self._size), dtype)
        return self._stack
