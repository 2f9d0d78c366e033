"""A tensor column space, and the projection of complete and incomplete samples on it."""

import numpy as np

from .fourier import Fourier
from .kernels import projection
from .kernels.compression import Compression
from .kernels.runtime import Array
from .kernels.thresholding import decompose, row_blocks


class Subspace:
    """An orthonormal basis of its own rank in each Fourier slice.

    Spectra are (frequencies, samples, rows). Coordinates are (dimensions, samples), slice by slice.
    """

    def __init__(self, fourier: Fourier, vectors: Array, ranks: Array) -> None:
        self.fourier, self.ranks, self.rank = fourier, ranks, int(ranks.max())
        self.used = np.arange(self.rank) < ranks[:, None]
        self.vectors = vectors  # (frequencies, rank, rows), padded with zeros
        self._starts = np.concatenate([[0], np.cumsum(ranks)])

    @property
    def dimensions(self) -> int:
        """Its dimension as a real vector space."""
        return int(self.fourier.multiplicity @ self.ranks)

    def basis(self) -> Array:
        """The real (rows, rank, *tubes) tensor U for which U * U^T is the projector."""
        weights = self.fourier.weights.astype(self.vectors.real.dtype)
        return self.fourier.inverse(self.vectors.mT * weights[:, None, None])

    def truncated(self, ranks: Array) -> "Subspace":
        """The span of the first vectors of each slice, up to these ranks."""
        ranks = np.minimum(ranks, self.ranks)
        kept = np.arange(ranks.max()) < ranks[:, None]
        return Subspace(self.fourier, self.vectors[:, : ranks.max()] * kept[:, :, None], ranks)

    def project(self, spectrum: Array, residuals: Array | None = None) -> Array:
        """The coordinates. `residuals`, (frequencies, samples), gets the energies left over."""
        coordinates = np.empty((self._starts[-1], spectrum.shape[1]), spectrum.dtype)
        residuals = np.empty((0, 0)) if residuals is None else residuals
        projection.project(spectrum, *self._layout(spectrum), coordinates, residuals)
        return coordinates

    def expand(self, coordinates: Array) -> Array:
        count, _, rows = self.vectors.shape
        spectrum = np.empty((count, coordinates.shape[1], rows), coordinates.dtype)
        projection.expand(np.ascontiguousarray(coordinates), *self._layout(spectrum), spectrum)
        return spectrum

    def coefficients(self, coordinates: Array, scale: float) -> Array:
        """The real (samples, rank, *tubes) tensor that holds the coordinates on `basis()`."""
        padded = np.zeros((*self.used.shape, coordinates.shape[1]), coordinates.dtype)
        padded[self.used] = coordinates
        return self.fourier.inverse(padded.mT, scale)

    def combine(self, coefficients: Array) -> Array:
        """The samples with these coefficients."""
        return self.fourier.inverse(self.expand(self.fourier.forward(coefficients).mT[self.used]))

    def complete(
        self, X: Array, spectrum: Array, observed: Array, ridge: Array, steps: int
    ) -> Array:
        """X, whose spectrum is given, with its gaps taken from the nearest point of the subspace.

        Conjugate gradients, starting from X's present filling, find each sample's least-squares fit
        to its observed entries. `ridge` is each dimension's noise over its signal: it holds back
        coordinates that the observed entries say little about.
        """
        fourier, axes = self.fourier, tuple(range(1, X.ndim))
        # Digits that the noise has long since spoilt are not worth finding.
        tolerance = max((10 * np.finfo(X.dtype).eps) ** 2, 1e-6 * ridge.min(initial=1.0))
        ridge = np.outer(ridge, 1 - observed.mean(axis=axes)).astype(X.dtype)

        def seen_part(tensor: Array) -> Array:
            return self.project(fourier.forward(np.multiply(tensor, observed, out=tensor)))

        def normal(coordinates: Array) -> Array:
            return seen_part(fourier.inverse(self.expand(coordinates))) + ridge * coordinates

        def dot(a: Array, b: Array) -> Array:
            return np.vecdot(a.T, b.T).real

        solution = self.project(spectrum)
        direction = gradient = (
            seen_part(X - fourier.inverse(self.expand(solution))) - ridge * solution
        )
        energy, enough = dot(gradient, gradient), tolerance * dot(solution, solution)
        for _ in range(steps):
            active = energy > enough  # Samples stop one by one, so none depends on its batch.
            if not active.any():
                break
            image = normal(direction)
            curvature = dot(direction, image)
            length = np.divide(
                energy, curvature, np.zeros_like(energy), where=active & (curvature > 0)
            )
            solution += length * direction
            gradient = gradient - length * image
            energy, before = dot(gradient, gradient), energy
            direction = gradient + energy / np.where(active, before, np.inf) * direction
        return np.where(observed, X, fourier.inverse(self.expand(solution)))

    def _layout(self, spectrum: Array) -> tuple[Array, Array, int]:
        vectors = np.require(self.vectors, spectrum.dtype, ["C", "W"])
        return vectors, self._starts, row_blocks(*spectrum.shape[:2])


class PrincipalAxes:
    """The singular values and vectors of a spectrum, which is overwritten.

    The values are those of the plain FFT's slices, so white noise is equally strong in all.
    """

    def __init__(self, fourier: Fourier, spectrum: Array) -> None:
        self._fourier, self._compression = fourier, Compression(spectrum)
        self._spectra = decompose(self._compression.compressed, 0.0)
        self.values = self._spectra.values / fourier.weights[:, None]

    def leading(self, wanted: Array) -> Subspace:
        """The span of the vectors whose values are marked in `wanted`, from the largest on."""
        ranks = wanted.sum(axis=1)
        vectors = self._spectra.leading(ranks, self._compression.compressed.dtype)
        return Subspace(self._fourier, self._compression.expand(vectors), ranks)
