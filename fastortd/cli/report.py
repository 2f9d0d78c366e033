"""The table of findings, and the summary."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..estimators.tiled import Tiled
from ..findings import ALONG
from ..io.stored import Stored, describe
from ..kernels.runtime import Array
from ..kernels.thresholding import decompose
from ..selection import MAD_TO_DEVIATION
from ..streaming.tiles import cell_shape
from ..unfoldings import mode_unfoldings

_PROBED_ENTRIES = 2**23


def write_findings(path: Path, findings: Array, labels: Sequence[str]) -> None:
    """A row per finding. An index is blank along the axes that it spans."""
    axes = [f"axis{k}" for k in range(findings["index"].shape[1])]
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(["kind", *axes, "score", *["file"] * bool(labels)])
        columns = (findings[name].tolist() for name in ("kind", "index", "score"))
        for kind, index, score in zip(*columns, strict=True):
            name = [_as_text(labels[index[0]]) if index[0] != ALONG else ""] if labels else []
            writer.writerow(
                [kind, *("" if i == ALONG else i for i in index), f"{score:.6g}", *name]
            )


def summary(tensor: Stored, model: Any, findings: Array, X: Any, low_rank: Any) -> dict[str, str]:
    sides = cell_shape(tensor.shape, _PROBED_ENTRIES)
    centre = tuple(
        slice((full - side) // 2, (full + side) // 2)
        for full, side in zip(tensor.shape, sides, strict=True)
    )
    given, clean = X[centre], np.ascontiguousarray(low_rank[centre])
    gaps = np.isnan(given).mean()
    noise, where = (
        _noise(model, given - clean),
        "" if sides == tensor.shape else ", at the centre",
    )
    low, high = np.nanmin(noise), np.nanmax(noise)
    if hasattr(model, "rank_"):
        rank = f"{model.rank_} (tubal)"
    else:
        rank = f"{_mode_ranks(clean, float(np.nanmedian(noise)))} by axis{where}"
    if isinstance(model, Tiled):
        gap, steps = (
            max(getattr(each, name) for each in model.reports_) for name in ("gap", "n_iter")
        )
        name = f"{_name(model.model)} in {len(model.reports_)} tiles"
    else:
        gap, steps, name = model.gap_, model.n_iter_, _name(model)
    return {
        "input": f"{tensor.name}: {describe(tensor)}"
        + (f", {gaps:.1%} missing{where}" if gaps else ""),
        "model": name,
        "noise": f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}",
        "rank": rank,
        "flagged": _counts(findings),
        "gap": f"{gap:.1e} after {steps} iterations",
    }


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def _name(model: Any) -> str:
    pair = f" ({model.low_rank}, {model.outliers})" if hasattr(model, "outliers") else ""
    return type(model).__name__ + pair


def _noise(model: Any, residual: Array) -> Array:
    """The model's own estimate, or else the robust deviation of what it removed."""
    if isinstance(model, Tiled):
        own = [report.noise for report in model.reports_]
    else:
        own = getattr(model, "noise_", getattr(model, "noise", 0))
    sizes = np.abs(residual[np.isfinite(residual)])
    if np.any(np.greater(own, 0)) or not sizes.size:
        return np.asarray(own, float)
    return np.asarray(MAD_TO_DEVIATION * np.median(sizes))


def _mode_ranks(clean: Array, noise: float) -> str:
    """How many singular values of each unfolding stand above those of the noise."""
    layouts = mode_unfoldings(clean.shape)
    values = decompose(np.nan_to_num(clean).reshape(1, -1), np.inf, np.inf, layouts).values
    edges = [noise * (width**0.5 + (clean.size / width) ** 0.5) for width, _ in layouts]
    ranks = np.sum(values > np.maximum(edges, 1e-4 * values[:, 0])[:, None], axis=1)
    return " x ".join(map(str, ranks))


def _counts(findings: Array) -> str:
    spans = findings["index"] == ALONG
    axes = np.where(findings["kind"] == "fibre", spans.argmax(axis=1), spans.argmin(axis=1))
    phrases = {"fibre": " along axis {}", "slice": " of axis {}"}
    counts = Counter(zip(findings["kind"].tolist(), axes.tolist(), strict=True))
    return (
        ", ".join(
            f"{count} {kind if count == 1 else 'entries' if kind == 'entry' else kind + 's'}"
            + phrases.get(kind, "").format(axis)
            for (kind, axis), count in sorted(counts.items())
        )
        or "nothing"
    )
