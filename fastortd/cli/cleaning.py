"""From one input to a folder of results, which appear together at the end."""

import argparse
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import psutil

from .. import io, plot
from ..estimators.fast import FastORTPCA
from ..estimators.tiled import Tiled
from ..extras import require
from ..streaming.sources import Source
from ..streaming.writing import PARTS, check_format, check_targets, created, publish
from .arguments import estimator
from .report import summary, write_findings


def clean_file(arguments: argparse.Namespace) -> bool:
    """Returns whether the solve converged."""
    start, given = time.perf_counter(), arguments.input
    named, is_folder = Path(os.path.abspath(given)), given.is_dir() and given.suffix != ".zarr"
    folder = arguments.output or Path(f"{named.name if is_folder else named.stem}_cleaned")
    tensors = {part: f"{part}.{arguments.format}" for part in PARTS}
    with io.open_tensor(given, arguments.variable, byte_order=arguments.byte_order) as tensor:
        source, figure = Source(tensor, None, 2), _figure(arguments)
        names = [*tensors.values(), "flagged.csv", *["overview.png"] * (figure is not None)]
        if folder.resolve() == given.resolve():
            raise ValueError(f"{folder} is the input; choose another --output")
        check_targets(
            (folder / name for name in names),
            arguments.overwrite,
            [given, *source.files()],
            "--overwrite",
        )
        check_format(Path(tensors["sparse"]), source)
        plot.check_axes(tensor.shape, arguments.picture_axes)
        model = _routed(arguments, tensor, source)
        if not arguments.quiet:
            print(f"Cleaning {given}. A first run compiles for up to a minute.", file=sys.stderr)

        home = next(parent for parent in (folder, *folder.resolve().parents) if parent.exists())
        if not home.is_dir():
            raise NotADirectoryError(f"{home} is not a folder; choose another --output")
        with tempfile.TemporaryDirectory(".partial", ".fastortd.", home) as drafts:
            paths = {part: Path(drafts, name) for part, name in tensors.items()}
            X = _fit_and_write(model, tensor, source, paths)
            findings = model.findings()
            write_findings(Path(drafts, "flagged.csv"), findings, tensor.labels)
            with (
                io.open_tensor(paths["low_rank"], "low_rank") as low_rank,
                io.open_tensor(paths["sparse"], "sparse") as sparse,
            ):
                lines = summary(tensor, model, findings, X, low_rank)
                if figure is not None:
                    axes = arguments.picture_axes
                    plot.overview(
                        X, model, low_rank=low_rank, sparse=sparse, axes=axes, figure=figure
                    )
                    figure.savefig(Path(drafts, "overview.png"), dpi=100)
            folder.mkdir(parents=True, exist_ok=True)
            for name in names:
                publish(Path(drafts, name), folder / name)
    results = (path for stem in (*PARTS, "overview") for path in folder.glob(f"{stem}.*"))
    if stale := sorted(path.name for path in results if path.name not in names):
        warnings.warn(f"{folder} still holds {', '.join(stale)} from before", stacklevel=1)
    lines |= {
        "time": f"{time.perf_counter() - start:.1f} s",
        "wrote": f"{folder}: {', '.join(names)}",
    }
    for label, text in lines.items():
        print(f"{label:8} {text}")
    return (
        all(each.converged for each in model.reports_)
        if isinstance(model, Tiled)
        else model.converged_
    )


def _figure(arguments: argparse.Namespace) -> Any:
    if arguments.no_picture:
        return None
    try:
        return require("matplotlib.figure").Figure((14, 12), layout="constrained")
    except ModuleNotFoundError as error:
        warnings.warn(f"overview.png is left out. {error}", stacklevel=1)
        return None


def _routed(arguments: argparse.Namespace, tensor: io.Stored, source: Source) -> Any:
    model = estimator(arguments, tensor, streamed=False)
    is_large = model._memory_for(source) > psutil.virtual_memory().available / 2
    if arguments.route == "whole" or (arguments.route == "auto" and not is_large):
        return model
    streamed: Any = estimator(arguments, tensor, streamed=True)
    if isinstance(streamed, FastORTPCA):
        return streamed
    return Tiled(streamed.set_params(verbose=False), verbose=not arguments.quiet)


def _fit_and_write(model: Any, tensor: io.Stored, source: Source, paths: dict[str, Any]) -> Any:
    """Returns the input, loaded if the model had to load it."""
    if isinstance(model, Tiled):
        model.fit(tensor, **paths)
    elif isinstance(model, FastORTPCA):
        model.fit(tensor).save(**paths)
    else:
        X = model._whole(tensor, None).read()[0]
        model.fit(X)
        with created(paths, source, overwrite=False) as outs:
            for part, out in outs.items():
                out[...] = getattr(model, f"{part}_")
        return X
    return tensor
