"""Pictures of a fit. Each function draws on `figure`, or on a new pyplot figure, and returns it."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .estimators.samples import SampleDecomposition
from .estimators.tiled import Tiled
from .extras import require
from .findings import ALONG
from .kernels.runtime import Array
from .streaming.sources import Source, loaded
from .validation import check_axis, check_count

__all__ = ["convergence", "fibres", "overview", "parts", "scores"]

_FLAGGED, _PLAIN, _MISSING = "tab:red", "tab:blue", "gold"
_SCANNED_ENTRIES = 2**25


def parts(
    X: Any,
    low_rank: Any,
    sparse: Any,
    *,
    axes: Sequence[int] | None = None,
    slices: Sequence[int | tuple[int, ...]] | None = None,
    figure: Any = None,
) -> Any:
    """The input, its low-rank part, its outliers and what remains, with a row for each slice.

    `axes` are the two that make a picture; by default the squarer of the first and the last pair.
    `slices` index the other axes; by default the two most damaged and a typical one. A last axis of
    three is colour. Missing entries are yellow.
    """
    X, low_rank, sparse = (Source(part, None, 2).X for part in (X, low_rank, sparse))
    if not X.shape == low_rank.shape == sparse.shape:
        raise ValueError(f"The shapes differ: {X.shape}, {low_rank.shape} and {sparse.shape}")
    view = _View(X.shape, axes)
    chosen = view.most_damaged(X, sparse) if slices is None else [np.ravel(s) for s in slices]
    figure = _canvas(figure, 12, 2.8 * len(chosen) + 0.3)
    for row, index in zip(figure.subplots(len(chosen), 4, squeeze=False), chosen, strict=True):
        given, clean, outliers = (view.picture(part, index) for part in (X, low_rank, sparse))
        note = ", gaps in yellow" if np.isnan(given).any() else ""
        limits = _limits(clean if np.isfinite(clean).any() else given)
        _show(row[0], given, limits, f"Input {view.label(index)}{note}")
        _show(row[1], clean, limits, "Low rank")
        _show_signed(row[2], outliers, "Outliers")
        _show_signed(row[3], given - clean - outliers, "Remainder")
    return figure


def scores(model: SampleDecomposition, X: Any = None, *, worst: int = 8, figure: Any = None) -> Any:
    """Each sample's score beside the threshold. With the fitted X, also the worst samples."""
    if not isinstance(model, SampleDecomposition):
        raise ValueError("scores() needs ORTPCA or FastORTPCA; fibres() is for the other models")
    check_is_fitted(model)
    check_count("worst", worst)
    figure, order = (
        _canvas(figure, 12, 3 + 1.8 * (X is not None)),
        np.argsort(-model.scores_)[:worst],
    )
    grid = figure.add_gridspec(2, len(order), height_ratios=[3, 1e-3 if X is None else 1.8])
    axis = figure.add_subplot(grid[0, :])
    for chosen, colour in (~model.outliers_, _PLAIN), (model.outliers_, _FLAGGED):
        axis.plot(np.flatnonzero(chosen), model.scores_[chosen], ".", color=colour, ms=4)
    axis.axhline(model.threshold_, color="black", ls="--", lw=1, label="threshold")
    if np.max(model.scores_, where=np.isfinite(model.scores_), initial=0) > 5 * abs(
        model.threshold_
    ):
        axis.set_yscale("symlog", linthresh=max(round(model.threshold_), 1))
    title = f"{model.outliers_.sum()} of {len(model.scores_)} samples are outliers"
    axis.set(xlabel="sample", ylabel="score", title=title)
    axis.legend(loc="best")
    if X is not None:
        X = Source(X, None, 2).X
        for k, sample in enumerate(order.tolist()):
            values = loaded(X[(*[slice(None)] * model._axis, sample)])
            axis, title = figure.add_subplot(grid[1, k]), f"{sample}: {model.scores_[sample]:.3g}"
            if values.ndim == 1:
                axis.plot(values, lw=0.6)
                axis.set(title=title, xticks=[], yticks=[])
            else:
                view = _View(values.shape, None)
                picture = view.picture(values, view.middle)
                _show(axis, picture, _limits(picture), title)
    return figure


def fibres(model: Any, *, figure: Any = None) -> Any:
    """For each mode, where its bad fibres lie, over a map of the scores or else of the bad entries.

    Where more than two axes locate a fibre, the two longest are shown.
    """
    if isinstance(model, SampleDecomposition):
        raise ValueError("fibres() is not for ORTPCA or FastORTPCA; use scores()")
    found = model.findings()
    order, entries = found["index"].shape[1], found["index"][found["kind"] == "entry"]
    shape = model.shape_ if isinstance(model, Tiled) else model.sparse_.shape
    figure = _canvas(figure, 4 * min(order, 4), 3.6)
    figure.supxlabel("Darker is worse. Red: bad fibres. Orange: bad slices.", fontsize="small")
    for mode, axis in enumerate(figure.subplots(1, order)):
        others = [k for k in range(order) if k != mode]
        down, across = [mode, *sorted(sorted(others, key=lambda k: -shape[k])[:2])][-2:]
        if hasattr(model, "scores_"):
            hidden = tuple(i for i, k in enumerate(others) if k not in (down, across))
            shades = model.scores_[mode].max(axis=hidden)
            axis.imshow(shades, cmap="Greys", vmin=0, vmax=2 * model.threshold_, aspect="auto")
        elif len(entries):
            counts = np.zeros((shape[down], shape[across]))
            np.add.at(counts, (entries[:, down], entries[:, across]), 1)
            axis.imshow(counts, cmap="Greys", aspect="auto")
        size = float(np.clip(250 / max(shape[down], shape[across]), 2, 7))
        own = found["index"][(found["kind"] == "fibre") & (found["index"][:, mode] == ALONG)]
        axis.plot(own[:, across], np.maximum(own[:, down], 0), "s", color=_FLAGGED, ms=size, mew=0)
        for index in found["index"][found["kind"] == "slice"]:
            for k, draw in (down, axis.axhline), (across, axis.axvline):
                if index[k] != ALONG:
                    draw(index[k], color="tab:orange", lw=1)
        axis.set(xlim=(-0.5, shape[across] - 0.5), ylim=(shape[down] - 0.5, -0.5))
        axis.set(xlabel=f"axis {across}", ylabel=f"axis {down}")
        what = "Bad entries" if len(entries) == len(found) > 0 else f"{len(own)} bad fibres"
        axis.set_title(f"{what} along axis {mode}", fontsize="medium")
    return figure


def convergence(model: Any, *, figure: Any = None) -> Any:
    """The duality gap by iteration. For `Tiled`, each tile's last gap and iteration."""
    check_is_fitted(model)
    figure = _canvas(figure, 5, 3.6)
    axis = figure.subplots()
    if isinstance(model, Tiled):
        reports = model._computed_reports()
        steps, gaps = np.array([(report.n_iter, report.gap) for report in reports]).T
        tol, style = getattr(model.model, "tol", 1e-4), "o"
    else:
        steps, gaps, tol = np.arange(1, model.n_iter_ + 1), model.history_["gap"], model.tol
        guesses, style = model.gap_guesses_, "o" if np.isnan(gaps).any() else "o-"
        if guesses.any():
            axis.semilogy(steps, guesses, color="grey", lw=1, label="guess from the step size")
    axis.semilogy(steps, np.maximum(gaps, 1e-16), style, color=_PLAIN, ms=4, label="proven")
    axis.axhline(tol, color="black", ls="--", lw=1, label="tol")
    axis.set(xlabel="iteration", ylabel="relative duality gap", xlim=(0, None))
    axis.locator_params("x", integer=True)
    axis.legend(fontsize="small")
    return figure


def overview(
    X: Any,
    model: Any,
    *,
    low_rank: Any = None,
    sparse: Any = None,
    axes: Sequence[int] | None = None,
    figure: Any = None,
) -> Any:
    """All the pictures that suit a model. `low_rank` and `sparse` default to its own."""
    X, slices = Source(X, None, 2).X, None
    if is_collection := isinstance(model, SampleDecomposition):
        own = [k for k in range(X.ndim) if k != model._axis]
        if axes is None and len(own) > 1:
            axes = [own[k] for k in _View(tuple(X.shape[k] for k in own), None).axes]
        view, ranked = _View(X.shape, axes), np.argsort(-model.scores_)
        if model._axis in view.others:
            is_sample = np.equal(view.others, model._axis)
            places = ranked[[0, min(1, len(ranked) - 1), len(ranked) // 2]]
            slices = [tuple(np.where(is_sample, sample, view.middle)) for sample in places]
    if (
        isinstance(model, Tiled)
        and (low_rank is None or sparse is None)
        and not hasattr(model, "sparse_")
    ):
        raise ValueError(
            "Pass low_rank= and sparse=: a Tiled fit that wrote files does not keep them"
        )
    low_rank = model.low_rank_ if low_rank is None else low_rank
    sparse = model.sparse_ if sparse is None else sparse
    figure = _canvas(figure, 14, 12)
    top, bottom = figure.subfigures(2, 1, height_ratios=[2.3, 1])
    parts(X, low_rank, sparse, axes=axes, slices=slices, figure=top)
    left, right = bottom.subfigures(1, 2, width_ratios=[3, 1])
    if is_collection:
        scores(model, X, figure=left)
    else:
        fibres(model, figure=left)
    convergence(model, figure=right)
    return figure


def check_axes(shape: tuple[int, ...], axes: Sequence[int] | None) -> None:
    _View(shape, axes)


class _View:
    """Which axes of a tensor make a picture, and which choose among the pictures."""

    def __init__(self, shape: tuple[int, ...], axes: Sequence[int] | None) -> None:
        self._shape, order = shape, len(shape)
        is_colour = order > 2 and shape[-1] == 3
        if axes is None:
            long = [k for k in range(order - is_colour) if shape[k] > 1]
            long = long if len(long) > 1 else list(range(order - is_colour))
            pairs = [long[-2:]] if is_colour else [long[:2], long[-2:]]
            axes = min(pairs, key=lambda pair: abs(np.log(shape[pair[0]] / shape[pair[1]])))
        self.axes = sorted({check_axis("each of axes", k, order) for k in axes})
        if len(self.axes) != 2:
            raise ValueError(f"axes must be two different axes, not {axes!r}")
        self.others = [k for k in range(order - is_colour) if k not in self.axes]
        self.middle = np.array([shape[k] // 2 for k in self.others], int)

    def picture(self, tensor: Any, index: Array) -> Array:
        return np.ma.filled(loaded(tensor[self._key(index)]).astype(float), np.nan)

    def label(self, index: Array) -> str:
        return f"[{', '.join(str(k) if isinstance(k, int) else ':' for k in self._key(index))}]"

    def most_damaged(self, X: Any, sparse: Any) -> list[Array]:
        """By the outliers' share of the size. Of a huge tensor, only some slices are looked at."""
        sizes = [self._shape[k] for k in self.others]
        count = int(np.clip(prod(sizes) * _SCANNED_ENTRIES // prod(self._shape), 8, 512))
        numbers = np.unique(np.linspace(0, prod(sizes) - 1, count).round().astype(int))
        indices = np.transpose(np.unravel_index(numbers, sizes)) if sizes else np.empty((1, 0), int)
        shares = np.array(
            [
                np.nansum(np.abs(self.picture(sparse, index)))
                / (np.nansum(np.abs(self.picture(X, index))) or np.inf)
                for index in indices
            ]
        )
        ranked = indices[np.argsort(-shares, kind="stable")]
        return list(ranked if len(ranked) < 4 else ranked[[0, 1, len(ranked) // 2]])

    def _key(self, index: Array) -> tuple[Any, ...]:
        if len(index) != len(self.others):
            raise ValueError(f"Each of slices needs an index for each of the axes {self.others}")
        chosen = dict(zip(self.others, index.tolist(), strict=True))
        return tuple(chosen.get(k, slice(None)) for k in range(len(self._shape)))


def _canvas(figure: Any, width: float, height: float) -> Any:
    if figure is not None:
        return figure
    return require("matplotlib.pyplot").figure(figsize=(width, height), layout="constrained")


def _limits(values: Array) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = np.quantile(finite, [0.005, 0.995]) if finite.size else (0, 1)
    return low, high if high > low else low + (abs(low) or 1)


def _show(
    axis: Any, values: Array, limits: tuple[float, float], title: str, colours: str = "gray"
) -> Any:
    low, high = limits
    if values.ndim == 3:
        missing = require("matplotlib.colors").to_rgb(_MISSING)
        values = np.where(np.isnan(values), missing, np.clip((values - low) / (high - low), 0, 1))
    shades = require("matplotlib").colormaps[colours].with_extremes(bad=_MISSING)
    aspect = "equal" if max(values.shape[:2]) < 3 * min(values.shape[:2]) else "auto"
    axis.set(xticks=[], yticks=[])
    axis.set_title(title, fontsize="medium")
    return axis.imshow(values, cmap=shades, vmin=low, vmax=high, aspect=aspect)


def _show_signed(axis: Any, values: Array, title: str) -> None:
    if values.ndim == 3:  # The channel that changed most.
        values = np.take_along_axis(values, np.abs(values).argmax(axis=2)[..., None], 2)[..., 0]
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    limit = float(np.quantile(sizes, 0.99)) if sizes.size else 1.0
    image = _show(
        axis, values, (-limit, limit), title if sizes.size else f"{title}: none", "RdBu_r"
    )
    if sizes.size:
        bar = axis.figure.colorbar(image, cax=axis.inset_axes((1.02, 0.1, 0.04, 0.8)))
        bar.ax.tick_params(labelsize="x-small")
