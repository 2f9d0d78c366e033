"""`ORTRD` and `RobustDecomposition` on tensors that are too large to solve whole."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from ..findings import ALONG, table, worst_first
from ..kernels.runtime import Array
from ..streaming.memory import check_memory
from ..streaming.sources import Source
from ..streaming.tiles import Grid, Place, Slices, cell_shape, shared
from ..streaming.writing import PARTS, PathLike, created, store
from ..validation import (
    check_count,
    check_noise,
    check_number,
    is_auto,
    observed_tensor,
    unobserved_slices,
)
from .base import collected_warnings, warn
from .ortrd import ORTRD
from .robust import RobustDecomposition

_AUTO_ENTRIES = 2**22


class TileReport(NamedTuple):
    """How one tile went. The indices in `findings` count from the whole tensor's corner."""

    region: Slices
    converged: bool
    gap: float
    n_iter: int
    noise: float
    findings: Array
    warnings: list[Warning]


class Tiled(BaseEstimator):
    """Fit a model to overlapping tiles of a tensor, and fade the results into each other.

    This approximates the whole solve: a tile knows nothing of the rest. See docs/large.md.

    Parameters
    ----------
    model : ORTRD, RobustDecomposition or None
        What to fit to each tile. None is ``ORTRD()``.
    tile : "auto" or sequence of int or None
        The most that a tile spans along each axis, before the overlap; None leaves an axis whole.
        "auto" cuts the longest axes until a tile has about four million entries.
    overlap : float
        The share of `tile` over which neighbours are blended.
    verbose : bool
        Show a progress bar over the tiles.

    Attributes
    ----------
    low_rank_, sparse_ : arrays shaped like X
        Lazy for a Dask array. They are not set when `fit` writes to files.
    shape_ : tuple
        X's shape.
    reports_ : list of TileReport
        Each tile's region, convergence, noise, findings and warnings. With lazy results it is a
        ``dask.delayed`` list.
    """

    def __init__(
        self,
        model: ORTRD | RobustDecomposition | None = None,
        *,
        tile: str | Sequence[int | None] = "auto",
        overlap: float = 0.125,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.tile = tile
        self.overlap = overlap
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: None = None,
        mask: Any = None,
        *,
        low_rank: PathLike | None = None,
        sparse: PathLike | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Decompose an array, a memory map, or an HDF5, Zarr or Dask array.

        `low_rank` and `sparse` name files to write those parts to, as `FastORTPCA.save` does.
        """
        model = ORTRD() if self.model is None else self.model
        if not isinstance(model, ORTRD | RobustDecomposition):
            raise ValueError(f"model must be ORTRD or RobustDecomposition, not {model!r}")
        source = Source(X, mask, min_order=model._min_order)
        check_number("overlap", self.overlap, zero=True, below=1)
        cell = self._cell_shape(source.shape)
        self.shape_, grid = source.shape, Grid(source.shape, cell, self.overlap)
        for name in "low_rank_", "sparse_", "reports_":
            self.__dict__.pop(name, None)

        if low_rank is None and sparse is None:
            if source.is_dask:
                parts, self.reports_ = _graph(model, source, grid)
                self.low_rank_, self.sparse_ = parts.values()
                return self
            needed = 2 * prod(source.shape) * source.dtype.itemsize
            check_memory(needed, "The result", "Pass low_rank= or sparse= to write it to a file.")
            parts = {name: np.zeros(source.shape, source.dtype) for name in PARTS}
            self.reports_ = self._accumulate(model, source, grid, parts)
            self.low_rank_, self.sparse_ = parts.values()
        else:
            with created({"low_rank": low_rank, "sparse": sparse}, source, overwrite, cell) as outs:
                if source.is_dask:
                    parts, pending = _graph(model, source, grid)
                    (reports,) = store(parts, outs, pending)
                else:
                    reports = self._accumulate(model, source, grid, outs)
            self.reports_ = reports
        self._repeat_warnings()
        return self

    def findings(self) -> Array:
        """As for the model. A fibre or a slice is listed if any tile flags its own part of it.

        Slices that are merely missing are left out.
        """
        return worst_first(report.findings for report in self._computed_reports())

    def _computed_reports(self) -> list[TileReport]:
        check_is_fitted(self, "reports_")
        return self.reports_ if isinstance(self.reports_, list) else self.reports_.compute()

    def _cell_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if is_auto(self.tile):
            return cell_shape(shape, _AUTO_ENTRIES)
        if isinstance(self.tile, str) or np.shape(self.tile) != (len(shape),):  # type: ignore[arg-type]
            raise ValueError(f"tile must be 'auto' or {len(shape)} sizes, not {self.tile!r}")
        for size in self.tile:
            check_count("each size in tile", size, None)
        return tuple(min(size or full, full) for size, full in zip(self.tile, shape, strict=True))

    def _accumulate(
        self, model: Any, source: Source, grid: Grid, outs: dict[str, Any]
    ) -> list[TileReport]:
        reports = []
        for place in tqdm(grid.places, "Tiles", disable=not self.verbose):
            region = grid.tile(place)
            parts, report = _solve(model, grid, place, *source.read(region))
            for name, out in outs.items():
                out[region] += parts[name]
            reports.append(report)
        return reports

    def _repeat_warnings(self) -> None:
        troubled = [report for report in self.reports_ if report.warnings]
        if troubled:
            where = ", ".join(f"{part.start}:{part.stop}" for part in troubled[0].region)
            warn(
                f"{len(troubled)} of {len(self.reports_)} tiles gave warnings; see reports_. "
                f"The first, in X[{where}]: {troubled[0].warnings[0]}",
                type(troubled[0].warnings[0]),
            )


def _solve(
    model: Any, grid: Grid, place: Place, X: Array, mask: Array | None
) -> tuple[dict[str, Array], TileReport]:
    """One tile's faded parts, and its report."""
    region, model = grid.tile(place), clone(model)
    positions = {axis: np.arange(part.start, part.stop) for axis, part in enumerate(region)}
    X, observed = observed_tensor(X, mask, 0, place=positions)
    if observed is not None and not observed.any():
        nothing = table("entry", X.ndim, [], np.empty((0, 0), int), [])
        warning: Warning = UserWarning("Nothing is observed, so low_rank_ is NaN there.")
        parts = {"low_rank": np.full_like(X, np.nan), "sparse": np.zeros_like(X)}
        return parts, TileReport(region, True, 0.0, 0, np.nan, nothing, [warning])
    if np.ndim(model.noise) and (noise := check_noise(model.noise, grid.shape)) is not None:
        own = (
            part if size > 1 else slice(1) for part, size in zip(region, noise.shape, strict=True)
        )
        model.noise = noise[tuple(own)]
    with collected_warnings() as warnings:
        model.fit(X, mask=observed)

    found, cell = model.findings(), grid.cell(place)
    for axis in range(X.ndim):  # What is missing throughout one tile need not be in the next.
        blank = np.isin(found["index"][:, axis], unobserved_slices(observed, axis))
        found = found[~(blank & (found["kind"] == "slice"))]
    spans, moved = found["index"] == ALONG, found["index"] + [part.start for part in region]
    inside = (moved >= [part.start for part in cell]) & (moved < [part.stop for part in cell])
    found["index"] = np.where(spans, ALONG, moved)
    found, level = found[np.all(spans | inside, axis=1)], getattr(model, "noise_", model.noise)
    report = TileReport(
        region, model.converged_, model.gap_, model.n_iter_, np.nanmedian(level), found, warnings
    )
    return {name: grid.fade(place, getattr(model, f"{name}_")) for name in PARTS}, report


def _graph(model: Any, source: Source, grid: Grid) -> tuple[dict[str, Any], Any]:
    """Lazy parts and reports. Dask already runs a task on every core, so each gets one thread."""
    import dask.array as da
    from dask import delayed

    solve = delayed(
        partial(_solve, clone(model).set_params(n_jobs=1), grid), name="solve-tile", nout=2
    )
    solved = {place: solve(place, *source.select(grid.tile(place))) for place in grid.places}

    def blended(name: str, place: Place) -> Any:
        cell, pieces = grid.cell(place), []
        for other in grid.neighbours(place):
            tile = grid.tile(other)
            pieces.append((shared(cell, tile), solved[other][0][name][shared(tile, cell)]))
        shape = tuple(part.stop - part.start for part in cell)
        total = delayed(_sum_pieces)(shape, source.dtype, pieces)
        return da.from_delayed(total, shape, meta=np.empty((0,) * len(shape), source.dtype))

    parts = {}
    for name in PARTS:
        cells = np.empty(grid.counts, object)
        for place in grid.places:
            cells[place] = blended(name, place)
        parts[name] = da.block(cells.tolist())
    return parts, delayed(list)([solved[place][1] for place in grid.places])


def _sum_pieces(
    shape: tuple[int, ...], dtype: np.dtype, pieces: list[tuple[Slices, Array]]
) -> Array:
    total = np.zeros(shape, dtype)
    for region, piece in pieces:
        total[region] += piece
    return total
