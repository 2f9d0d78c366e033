"""The low-rank norms of the family of models, and the weights that go with them."""

from dataclasses import dataclass
from math import prod

import numpy as np

from .selection import sample_weight
from .solvers.norms import LowRankNorm, TubalNorm, UnfoldingNorm
from .unfoldings import Unfolding

LOW_RANK = "matrix", "tubal", "tucker", "train", "ring"
OUTLIERS = "entries", "fibres", "slices"
_DENSITY = 0.4  # Default weights for groups allow for outliers in up to this share of them.


@dataclass(frozen=True)
class Structure:
    """A low-rank norm on tensors of one shape. `axis` is the samples', and "matrix"'s rows'."""

    name: str
    shape: tuple[int, ...]
    axis: int

    def norm(self, weight: float, first: int) -> LowRankNorm:
        """The norm for the tensor with its modes rotated to start at `first`."""
        order, rotated = len(self.shape), self.shape[first:] + self.shape[:first]
        if self.name == "tubal":
            return TubalNorm(rotated, weight, first)
        unfoldings = [
            Unfolding.of(rotated, (k - first) % order, count) for k, count in self._runs()
        ]
        return UnfoldingNorm(unfoldings, [weight] * len(unfoldings))

    def weight_for_noise(self, observed_share: float) -> float:
        """The norm's weight under noise of deviation one: a little below that noise's dual norm."""
        edges = [np.sqrt(rows) + np.sqrt(cols) for rows, cols in self._matrices()]
        return float(0.7 * np.sqrt(observed_share * self._gain) * np.mean(edges) / len(edges))

    def outlier_weight(self, group: tuple[int, ...], observed_share: float) -> float:
        """The weight of outliers that run along the modes in `group`, with the norm's at one.

        It is about one over the spectral norm of a random pattern of such outliers, summed over the
        norm's terms. For entries, tubes and samples that is the weight in the literature.
        """
        length, order = prod(self.shape[k] for k in group), len(self.shape)
        if not group or (self.name == "tubal" and group == tuple(range(2, order))):
            longer = np.max(self._matrices(), axis=1) * observed_share * self._gain / length
            return float(np.sum(longer**-0.5))
        samples = set(range(order)).difference(group)
        if self.name == "tubal" and samples in ({0}, {1}):
            return sample_weight("auto", *self.shape[:2][:: 1 if 0 in samples else -1])
        total = 0.0
        for (first, count), sides in zip(self._runs(), self._matrices(), strict=True):
            along, across = sides if (group[0] - first) % order < count else sides[::-1]
            spread = np.sqrt(_DENSITY * observed_share * self._gain / length)
            in_one_line = len({(k - first) % order < count for k in group}) == 1
            total += 0.95 / (max(in_one_line, spread * along**0.5) + spread * across**0.5)
        return float(total)

    @property
    def _gain(self) -> int:
        """The factor by which the transform raises an entry's variance."""
        return prod(self.shape[2:]) if self.name == "tubal" else 1

    def _runs(self) -> list[tuple[int, int]]:
        """Each term's first mode, and the number of modes on that side of its matrix."""
        order = len(self.shape)
        return {
            "matrix": [(self.axis, 1)],
            "tubal": [(0, 1)],
            "tucker": [(k, 1) for k in range(order)],
            "train": [(0, k) for k in range(1, order)],
            "ring": [(k, (order + 1) // 2) for k in range(order)],
        }[self.name]

    def _matrices(self) -> list[tuple[int, int]]:
        sides = [prod((self.shape * 2)[k : k + count]) for k, count in self._runs()]
        return [(side, prod(self.shape) // side // self._gain) for side in sides]
