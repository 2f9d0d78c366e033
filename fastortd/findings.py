"""One table for whatever a model flags: samples, slices, fibres or entries."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from .kernels.runtime import Array

ALONG = -1  # The index along an axis that the finding runs the length of.


def table(kind: str, order: int, axes: Iterable[int], indices: Array, scores: ArrayLike) -> Array:
    """Findings that `indices`, a row each, locate on `axes`."""
    rows = np.empty(len(indices), [("kind", "U6"), ("index", np.intp, (order,)), ("score", float)])
    rows["kind"], rows["index"], rows["score"] = kind, ALONG, scores
    rows["index"][:, list(axes)] = indices
    return rows


def marked(kind: str, along: Iterable[int], flags: Array, scores: Array) -> Array:
    """Findings from arrays that have the tensor's shape without the axes `along`."""
    spanned = set(along)
    order = flags.ndim + len(spanned)
    axes = (k for k in range(order) if k not in spanned)
    return table(kind, order, axes, np.argwhere(flags), scores[flags])


def worst_first(tables: Iterable[Array]) -> Array:
    """One table, in which a place that was listed twice keeps its higher score."""
    rows = np.concatenate(list(tables))
    rows = rows[np.argsort(-rows["score"], kind="stable")]
    return rows[np.sort(np.unique(rows["index"], axis=0, return_index=True)[1])]
