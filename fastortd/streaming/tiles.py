"""Cut a tensor into overlapping tiles, with weights that fade each into the next."""

from collections.abc import Iterator
from itertools import product
from math import prod

import numpy as np

from ..kernels.runtime import Array

Slices = tuple[slice, ...]
Place = tuple[int, ...]  # A tile's number along each axis.


class Grid:
    """Cells partition the tensor. A tile is a cell and half the overlap on each side of it."""

    def __init__(self, shape: tuple[int, ...], largest: tuple[int, ...], overlap: float) -> None:
        self.shape, self._edges, self._margins = shape, [], []
        for length, most in zip(shape, largest, strict=True):
            count = -(-length // most)
            self._edges.append([length * k // count for k in range(count + 1)])
            self._margins.append(min(int(np.ceil(overlap * most / 2)), length // count // 2))
        self.counts = tuple(len(edges) - 1 for edges in self._edges)
        self.places: list[Place] = list(np.ndindex(self.counts))

    def cell(self, place: Place) -> Slices:
        return tuple(slice(*edges[k : k + 2]) for edges, k in zip(self._edges, place, strict=True))

    def tile(self, place: Place) -> Slices:
        return tuple(
            slice(max(cell.start - margin, 0), min(cell.stop + margin, length))
            for cell, margin, length in zip(
                self.cell(place), self._margins, self.shape, strict=True
            )
        )

    def neighbours(self, place: Place) -> Iterator[Place]:
        """The tiles that reach into this cell, its own among them."""
        return product(
            *(
                range(max(k - bool(margin), 0), min(k + bool(margin) + 1, count))
                for k, margin, count in zip(place, self._margins, self.counts, strict=True)
            )
        )

    def fade(self, place: Place, values: Array) -> Array:
        """Weight a tile's values in place. The weights of all the tiles sum to one."""
        for axis, (k, margin) in enumerate(zip(place, self._margins, strict=True)):
            rising = np.sin(np.pi / 2 * (np.arange(2 * margin) + 0.5) / max(2 * margin, 1)) ** 2
            lines = np.moveaxis(values, axis, -1)
            if k > 0:
                lines[..., : 2 * margin] *= rising
            if k < self.counts[axis] - 1:
                lines[..., lines.shape[-1] - 2 * margin :] *= rising[::-1]
        return values


def cell_shape(shape: tuple[int, ...], entries: int) -> tuple[int, ...]:
    """Cut the longest side until a cell has at most this many entries."""
    counts, sides = [1] * len(shape), list(shape)
    while prod(sides) > entries:
        axis = int(np.argmax(sides))
        counts[axis] += 1
        sides[axis] = -(-shape[axis] // counts[axis])
    return tuple(sides)


def shared(region: Slices, other: Slices) -> Slices:
    """Where `other` overlaps `region`, counted from the corner of `region`."""
    return tuple(
        slice(max(b.start - a.start, 0), min(a.stop, b.stop) - a.start)
        for a, b in zip(region, other, strict=True)
    )
