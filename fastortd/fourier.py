"""The Fourier transform along a tensor's tubes, on cached pyFFTW plans."""

from collections.abc import Callable
from functools import lru_cache, partial
from math import prod

import numpy as np
import pyfftw

from .kernels.frequencies import gather, scatter
from .kernels.runtime import Array, thread_map, worker_count

_BLOCK_ENTRIES = 2**15  # A block of tubes and its transform stay in a core's own cache.


class Fourier:
    """Maps real (a, b, *tubes) tensors to (frequencies, a, b) spectra, keeping inner products.

    One slice of each conjugate pair is kept. It is the plain FFT's times `weights[f]`, the root of
    its Parseval weight, so the tubal nuclear norm is the sum of `weights[f]` times the slices'.
    Tubes of length one give a real spectrum.
    """

    def __init__(self, tubes: tuple[int, ...]) -> None:
        self.tubes, self.length = tubes, prod(tubes)
        shape = tubes or (1,)
        frequencies = np.indices(_half(shape)).reshape(len(shape), -1)
        own = np.asarray(np.ravel_multi_index(tuple(frequencies), shape))
        mirror = _mirror(frequencies, shape)
        self._pairs, self._kept, self._sources = np.unique(
            np.minimum(own, mirror), return_index=True, return_inverse=True
        )
        self._signs = np.where(own == own[self._kept][self._sources], 1.0, -1.0) * (own != mirror)
        self.multiplicity = np.where(own == mirror, 1, 2)[self._kept]
        self.weights = np.sqrt(self.multiplicity / self.length)

    @staticmethod
    @lru_cache(maxsize=32)
    def of(tubes: tuple[int, ...]) -> "Fourier":
        return Fourier(tubes)

    def slice_of_each_frequency(self) -> Array:
        """For every frequency of the full FFT, the kept slice that is it or its conjugate."""
        shape = self.tubes or (1,)
        pairs = np.minimum(
            np.arange(self.length), _mirror(np.indices(shape).reshape(len(shape), -1), shape)
        )
        return np.searchsorted(self._pairs, pairs).reshape(self.tubes)

    def forward(self, tensor: Array, scale: float = 1.0) -> Array:
        """The spectrum of `scale * tensor`. Any memory layout will do."""
        a, b = tensor.shape[:2]
        if self.length == 1:
            return np.multiply(tensor.reshape(1, a, b), scale, order="C")
        spectrum = np.empty((len(self.weights), a * b), np.promote_types(tensor.dtype, "F"))

        def transform(plan: _Plan, block: Array, start: int, rows: int) -> None:
            np.multiply(block, scale, out=plan.real[:rows].reshape(block.shape))
            plan.forward()
            gather(plan.transformed, rows, self._kept, self.weights, spectrum, start)

        self._for_blocks(tensor, transform)
        return spectrum.reshape(len(spectrum), a, b)

    def inverse(self, spectrum: Array, scale: float = 1.0, out: Array | None = None) -> Array:
        """`scale` times the tensor with this spectrum. `out` may have any memory layout."""
        count, a, b = spectrum.shape
        tensor = np.empty((a, b, *self.tubes), spectrum.real.dtype) if out is None else out
        if self.length == 1:
            return np.multiply(spectrum.reshape(tensor.shape), scale, out=tensor)
        flat = np.ascontiguousarray(spectrum).reshape(count, a * b)
        weights = 1 / (self.weights * self.length)[self._sources]

        def transform(plan: _Plan, block: Array, start: int, rows: int) -> None:
            scatter(flat, start, self._sources, weights, self._signs, plan.transformed, rows)
            plan.transformed[rows:] = 0  # Stale rows would grow with every call.
            plan.backward()
            np.multiply(plan.real[:rows].reshape(block.shape), scale, out=block)

        self._for_blocks(tensor, transform)
        return tensor

    def _for_blocks(
        self, tensor: Array, transform: "Callable[[_Plan, Array, int, int], None]"
    ) -> None:
        a, b = tensor.shape[:2]
        if not tensor.size:
            return
        rows = max(_BLOCK_ENTRIES // self.length, 8)
        step_a, step_b = min(max(rows // b, 1), a), -(-b // -(-b // rows))
        corners = [(i, j) for i in range(0, a, step_a) for j in range(0, b, step_b)]
        shape = (step_a * step_b, *self.tubes)
        idle = _idle_plans(shape, tensor.dtype)
        workers = 1 if len(corners) < 8 else min(worker_count(), len(corners) // 4)

        def work(worker: int) -> None:
            try:
                plan = idle.pop()
            except IndexError:
                plan = _Plan(shape, tensor.dtype)
            for i, j in corners[
                len(corners) * worker // workers : len(corners) * (worker + 1) // workers
            ]:
                block = tensor[i : i + step_a, j : j + step_b]
                transform(plan, block, i * b + j, block.shape[0] * block.shape[1])
            idle.append(plan)

        thread_map(work, range(workers))


def tall(tensor: Array) -> Array:
    """A view with the shorter of the first two axes second, where the kernels want it."""
    return tensor if tensor.shape[0] >= tensor.shape[1] else tensor.swapaxes(0, 1)


class _Plan:
    """Both transforms of one block of tubes, with their own buffers, for one thread at a time.

    Estimated plans are ready at once and repeat to the last bit; measured ones are neither.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.real = pyfftw.zeros_aligned(shape, dtype)
        transformed = pyfftw.zeros_aligned(_half(shape), np.promote_types(dtype, "F"))
        self.transformed = transformed.reshape(shape[0], -1)
        self.forward: Callable[[], object]
        self.backward: Callable[[], object]
        if len(shape) == 2 and _is_awkward(shape[1]):
            there, back = _dft_matrices(shape[1], dtype)
            self.forward = partial(np.matmul, self.real, there, out=transformed.view(dtype))
            self.backward = partial(np.matmul, transformed.view(dtype), back, out=self.real)
            return
        options = {"axes": tuple(range(1, len(shape))), "flags": ("FFTW_ESTIMATE",), "threads": 1}
        self.forward = pyfftw.FFTW(self.real, transformed, **options).execute
        backward = pyfftw.FFTW(transformed, self.real, direction="FFTW_BACKWARD", **options)
        self.backward = backward.execute


def _is_awkward(length: int) -> bool:
    """Short and nearly prime. FFTW then takes up to four times as long as a matrix product."""
    factors = (length // small for small in (1, 2, 3) if length % small == 0)
    return length < 300 and any(p >= 17 and all(p % q for q in range(2, p)) for p in factors)


def _dft_matrices(length: int, dtype: np.dtype) -> tuple[Array, Array]:
    there = np.fft.rfft(np.eye(length)).view(float)
    back = np.fft.irfft(np.eye(there.shape[1]).view(complex), length, norm="forward")
    return there.astype(dtype), back.astype(dtype)


@lru_cache(maxsize=32)
def _idle_plans(shape: tuple[int, ...], dtype: np.dtype) -> list[_Plan]:
    return []


def _mirror(frequencies: Array, shape: tuple[int, ...]) -> Array:
    return np.asarray(np.ravel_multi_index(tuple(-frequencies), shape, mode="wrap"))


def _half(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape[:-1], shape[-1] // 2 + 1)
