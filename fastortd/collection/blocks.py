"""What a fitted model makes of one block of samples. Dask sends these functions to its workers."""

from typing import Protocol

import numpy as np

from ..fourier import Fourier
from ..kernels.runtime import Array
from ..streaming.stream import Block
from ..subspace import Subspace
from .clusters import residual_sketch
from .refit import Model
from .samples import Samples


class Scoring(Protocol):
    def score(self, samples: Samples) -> Array: ...


def scores(detector: Scoring, fourier: Fourier, scale: float, block: Block) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):  # A sample that overflows is an outlier.
        found = detector.score(Samples(block.X, block.observed, fourier, scale))
    return np.where(np.isnan(found), np.inf, found)


def codes(model: Model, scale: float, block: Block) -> Array:
    coefficients = model.subspace.coefficients(_coordinates(model, scale, block), scale)
    return coefficients.reshape(len(coefficients), coefficients[0].size)


def decoded(subspace: Subspace, codes: Block) -> Array:
    return subspace.combine(codes.X.reshape(len(codes.X), subspace.rank, *subspace.fourier.tubes))


def low_rank(model: Model, scale: float, block: Block) -> Array:
    subspace = model.subspace
    return subspace.fourier.inverse(subspace.expand(_coordinates(model, scale, block)), scale)


def sparse(model: Model, scale: float, flagged: Array, block: Block) -> Array:
    """X less its projection, on the observed entries of the `flagged` samples."""
    result, chosen = np.zeros(block.X.shape, block.X.dtype), flagged[block.indices]
    if chosen.any():
        own = Block._make(None if part is None else part[chosen] for part in block)
        result[chosen] = own.X - low_rank(model, scale, own)
    return result if block.observed is None else result * block.observed


def sketch(model: Model, scale: float, block: Block) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return residual_sketch(model, _samples(model, scale, block))


def _coordinates(model: Model, scale: float, block: Block) -> Array:
    return model.coordinates(_samples(model, scale, block))


def _samples(model: Model, scale: float, block: Block) -> Samples:
    return Samples(block.X, block.observed, model.subspace.fourier, scale)
