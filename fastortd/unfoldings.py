"""The circular unfoldings of a tensor, as the kernels name them."""

from math import prod
from typing import NamedTuple


class Unfolding(NamedTuple):
    """A matrix made by rotating the first `lead` entries' worth of modes to the back."""

    width: int  # Never more than its height.
    lead: int

    @classmethod
    def of(cls, shape: tuple[int, ...], first: int, count: int) -> "Unfolding":
        """`count` modes from `first` on, cyclically, against the rest. Transposes compare equal."""
        side, after = prod((shape * 2)[first : first + count]), (first + count) % len(shape)
        return min(cls(side, prod(shape[:after])), cls(prod(shape) // side, prod(shape[:first])))


def ring_unfoldings(shape: tuple[int, ...]) -> list[Unfolding]:
    """The unfolding of each mode in the tensor-ring nuclear norm."""
    return [Unfolding.of(shape, k, (len(shape) + 1) // 2) for k in range(len(shape))]


def mode_unfoldings(shape: tuple[int, ...]) -> list[Unfolding]:
    return [Unfolding.of(shape, k, 1) for k in range(len(shape))]
