"""Several circular unfoldings of one tensor, held as a stack for the kernels."""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

import numpy as np

from .kernels.folding import Term, add_rotated
from .kernels.runtime import Array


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


class Copies:
    """Moves a flat tensor to and from a stack that has one rotated copy of it per row."""

    def __init__(self, leads: Iterable[int]) -> None:
        self.leads = list(leads)

    def __len__(self) -> int:
        return len(self.leads)

    def spread(self, tensor: Array, out: Array | None = None) -> Array:
        copies = np.empty((len(self), tensor.size), tensor.dtype) if out is None else out
        for lead, copy in zip(self.leads, copies, strict=True):
            add_rotated(lead, [(1.0, tensor)], [], copy)
        return copies

    def add_to_each(self, scale: float, tensor: Array, stacks: list[Term], out: Array) -> Array:
        """out = a weighted sum of stacks, with `scale * tensor` added to every copy."""
        for m, lead in enumerate(self.leads):
            add_rotated(
                lead, [(scale, tensor)], [(weight, stack[m]) for weight, stack in stacks], out[m]
            )
        return out

    def gather(self, stacks: list[Term], out: Array, base: Array | None = None) -> Array:
        """out = base + the sum over all copies of a weighted sum of stacks, folded back."""
        for m, lead in enumerate(self.leads):
            plain = [] if base is None else [(1.0, base)]
            add_rotated(
                out.size // lead, [(weight, stack[m]) for weight, stack in stacks], plain, out
            )
            base = out
        return out
