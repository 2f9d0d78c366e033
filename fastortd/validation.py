"""Checks on what users pass in, with errors that name the cause."""

import math
import numbers
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from .kernels.runtime import Array


def real_array(values: ArrayLike, name: str, min_order: int) -> Array:
    """A float32 or float64 array; it is not copied if it is one already."""
    if scipy.sparse.issparse(values):
        raise TypeError(f"{name} is a sparse matrix; convert it with .toarray()")
    array = np.asarray(values)
    if array.dtype.kind == "O" and all(isinstance(value, numbers.Real) for value in array.flat):
        array = array.astype(float)
    check_form(array, name, min_order)
    return array.astype(working_dtype(array.dtype), copy=False)


def check_form(array: Any, name: str, min_order: int) -> None:
    """What the shape and the dtype alone can tell."""
    if array.dtype.kind not in "biuf":
        kinds = {"c": "complex numbers", "U": "text", "S": "text"}
        found = kinds.get(array.dtype.kind, array.dtype)
        raise ValueError(f"{name} must hold real numbers, but it holds {found}")
    if len(array.shape) < min_order:
        raise ValueError(f"{name} needs at least {min_order} axes, but its shape is {array.shape}")
    if math.isnan(sum(array.shape)):
        raise ValueError(f"{name} has an unknown shape; call its compute_chunk_sizes() first")
    if 0 in array.shape:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")


def working_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)


def check_mask_shape(found: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if found != shape:
        raise ValueError(f"mask has shape {found}, but X has shape {shape}")


def finite_array(values: ArrayLike, name: str, min_order: int) -> Array:
    array = real_array(values, name, min_order)
    if np.ma.is_masked(values) or not _all_finite(array):
        raise ValueError(f"{name} contains NaN, infinity or masked entries")
    return array


def observed_tensor(
    X: ArrayLike, mask: ArrayLike | None, min_order: int, place: dict[int, Array] | None = None
) -> tuple[Array, Array | None]:
    """X with zeros for its missing entries, and which are observed (None if all are).

    A piece of a tensor may be blank. Its `place` has its indices along the axes that are cut.
    """
    array = real_array(X, "X", min_order)
    if mask is None and not np.ma.is_masked(X) and _all_finite(array):
        return array, None
    observed = ~np.isnan(array) & ~np.ma.getmask(X)
    if mask is not None:
        observed &= _boolean_mask(mask, array.shape)
    if place is None and not observed.any():
        raise ValueError("X has no observed entries: all are NaN or masked")
    array = np.where(observed, array, 0)
    if not _all_finite(array):
        first = enumerate(np.argwhere(np.isinf(array))[0].tolist())
        index = tuple(int(place[k][i]) if place and k in place else i for k, i in first)
        raise ValueError(f"X contains infinity, first at {index}; use NaN for missing entries")
    return array, None if observed.all() else observed


def unobserved_slices(observed: Array | None, axis: int) -> Array:
    if observed is None:
        return np.empty(0, int)
    return np.flatnonzero(~observed.any(axis=tuple(k for k in range(observed.ndim) if k != axis)))


def listed(indices: Array) -> str:
    """A few indices for a message."""
    shown = ", ".join(map(str, indices[:10].tolist()))
    return shown if len(indices) <= 10 else f"{shown} and {len(indices) - 10} more"


def check_number(
    name: str, value: Any, *words: str | None, zero: bool = False, below: float = np.inf
) -> None:
    """`value` is one of `words`, or a finite number above zero (or at it) and under `below`."""
    if _is_word(value, words):
        return
    if not (_is_a(value, numbers.Real) and (value > 0 or (zero and value == 0)) and value < below):
        kind = "a non-negative number" if zero else "a positive number"
        _reject(name, value, words, kind + (f" below {below:g}" if below < np.inf else ""))


def is_auto(value: Any) -> bool:
    return _is_word(value, ("auto",))


def check_count(name: str, value: Any, *words: str | None) -> None:
    if not (_is_word(value, words) or (_is_a(value, numbers.Integral) and value > 0)):
        _reject(name, value, words, "a positive integer")


def check_axis(name: str, axis: Any, order: int) -> int:
    if not (_is_a(axis, numbers.Integral) and -order <= axis < order):
        _reject(name, axis, (), f"an axis of a tensor with {order} axes")
    return int(axis) % order


def check_per_mode(name: str, value: Any, order: int, zero: bool = False) -> Array:
    """One positive number per mode, from one number or a sequence."""
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.shape not in ((), (order,)):
        _reject(name, value, (), f"a number, or {order} numbers: one per mode")
    for number in array.flat:
        check_number(name, number.item(), zero=zero)
    return np.full(order, array, float)


def check_ring_weights(alpha: Any, order: int) -> Array:
    weights = check_per_mode("alpha", 1 / order if alpha is None else alpha, order, zero=True)
    if not weights.any():
        raise ValueError("alpha must have a positive entry")
    return weights


def check_modes(modes: Any, order: int) -> list[int]:
    if modes is None:
        return list(range(order))
    found = {
        check_axis("each of modes", mode, order)
        for mode in (modes if np.iterable(modes) else [modes])
    }
    if not found:
        raise ValueError("modes must name at least one axis")
    return sorted(found)


def check_noise(noise: Any, shape: tuple[int, ...]) -> Array | None:
    """The deviations with as many axes as the tensor, or None for "auto"."""
    if np.ndim(noise) == 0:
        check_number(
            "noise", noise.item() if isinstance(noise, np.ndarray) else noise, "auto", zero=True
        )
        return None if isinstance(noise, str) else np.full([1] * len(shape), noise, float)
    array = real_array(noise, "noise", min_order=0).astype(float)
    padded = (1,) * (len(shape) - array.ndim) + array.shape
    if len(padded) > len(shape) or any(
        size not in (1, full) for size, full in zip(padded, shape, strict=True)
    ):
        raise ValueError(f"noise has shape {array.shape}, which does not broadcast to X's {shape}")
    if not (_all_finite(array) and array.min() > 0):
        raise ValueError("noise must be positive and finite everywhere")
    return array.reshape(padded)


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not _is_word(value, choices):
        _reject(name, value, choices[:-1], repr(choices[-1]))


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        _reject(name, value, (), "True or False")


def check_seed(random_state: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(
            f"random_state must be None, a whole number or a generator, not {random_state!r}"
        ) from None


def check_jobs(n_jobs: Any) -> None:
    if not (n_jobs is None or (_is_a(n_jobs, numbers.Integral) and n_jobs != 0)):
        _reject("n_jobs", n_jobs, (None,), "a non-zero integer")


def _boolean_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    array = np.asarray(mask)
    check_mask_shape(array.shape, shape)
    if array.dtype != bool and not (
        array.dtype.kind in "iuf" and ((array == 0) | (array == 1)).all()
    ):
        raise ValueError(
            "mask must hold only True (or 1) for observed and False (or 0) for missing"
        )
    return array.astype(bool, copy=False)


def _all_finite(array: Array) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        if math.isfinite(array.sum()):  # One pass settles nearly every case.
            return True
    return bool(np.isfinite(array.min()) and np.isfinite(array.max()))


def _is_word(value: Any, words: tuple[str | None, ...]) -> bool:
    return isinstance(value, str | None) and value in words


def _is_a(value: Any, kind: type) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _reject(name: str, value: Any, words: tuple[str | None, ...], kind: str) -> None:
    raise ValueError(f"{name} must be {' or '.join([*map(repr, words), kind])}, not {value!r}")
