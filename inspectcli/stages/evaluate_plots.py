"""The plots of `evaluate --plots`."""

import io
import lzma
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from inspectcli.core.errors import counted
from inspectcli.io.files import publish
from inspectcli.metrics.results import Curve

FONT = files("inspectcli.ops") / "fonts/unifont.otf.xz"
STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "grid.alpha": 0.3}
NUMBERED_CELLS = 20
"""A confusion matrix with more rows than this shows shades alone."""
LEGEND_ROWS = 24
LONGEST_NAME = 32


def write_plots(folder: Path, figures: Mapping[str, Any], curves: Mapping[str, Curve]) -> None:
    """Write the PNG files that these figures allow."""
    with _style("".join(figures.get("classes", ()))):
        plots = {}
        if curves:
            plots["precision-recall"] = _curves(figures, curves, "recall", "precision")
            plots["recall-false-alarms"] = _curves(figures, curves, "false_alarms_per_picture", "recall")
        if "confusion" in figures:
            plots["confusion"] = _confusion(figures)
        if "by_picture" in figures:
            plots["psnr-ssim"] = _pictures(figures)
        for name, figure in plots.items():
            figure.savefig(file := io.BytesIO(), format="png", dpi=130)
            publish(folder / f"{name}.png", file.getvalue())


@contextmanager
def _style(text: str) -> Iterator[None]:
    with TemporaryDirectory() as folder, matplotlib.rc_context(STYLE):
        fonts = list(fontManager.ttflist)
        if not text.isascii():  # The usual font lacks most scripts.
            (path := Path(folder, "unifont.otf")).write_bytes(lzma.decompress(FONT.read_bytes()))
            fontManager.addfont(path)
            matplotlib.rcParams["font.family"] = ["DejaVu Sans", fontManager.ttflist[-1].name]
        try:
            yield
        finally:
            fontManager.ttflist = fonts


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"


def _curves(figures: Mapping[str, Any], curves: Mapping[str, Curve], x: str, y: str) -> Figure:
    columns = -(-len(curves) // LEGEND_ROWS)
    figure = Figure((5.5 + 2.8 * columns, 5.2), layout="constrained")
    axes, lines, names = figure.subplots(), [], []
    for number, (name, curve) in enumerate(curves.items()):
        own, steps = figures["classes"][name], "steps-pre" if x == "recall" else "steps-post"
        across, up = getattr(curve, x), getattr(curve, y)
        if x == "recall" and len(up):
            across, up = np.append(0, across), np.append(up[0], up)
        lines += axes.plot(across, up, drawstyle=steps, linestyle=("-", "--", ":", "-.")[number // 10 % 4])
        names.append(f"{_short(name)} (AP50 {own['ap50']:.2f})")
        if own[x] is not None and own[y] is not None:
            axes.plot(own[x], own[y], "o", color=lines[-1].get_color(), clip_on=False)
    if x == "recall":
        axes.set_xlim(0, 1.01)
    else:
        axes.set_xscale("symlog", linthresh=0.1)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xlim(left=0)
    title = f"{counted(figures['pictures'], 'picture')}; dots mark the operating thresholds"
    axes.set(xlabel=x.replace("_", " "), ylabel=y, ylim=(0, 1.02), title=title)
    axes.grid()
    figure.legend(lines, names, loc="outside right upper", frameon=False, ncols=columns, fontsize="small")
    return figure


def _confusion(figures: Mapping[str, Any]) -> Figure:
    labels, counts = [*map(_short, figures["confusion"]["labels"])], np.array(figures["confusion"]["counts"])
    side = min(3.5 + 0.6 * len(labels), 18)
    figure = Figure((side + 1, side), layout="constrained")
    axes, shares = figure.subplots(), counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the row", shrink=0.7)
    axes.set_xticks(range(len(labels)), labels, rotation=40, ha="right")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="found as", ylabel="truth", title="pixels" if figures["task"] == "segment" else None)
    for row, column in np.argwhere(counts) if len(labels) <= NUMBERED_CELLS else ():
        count, colour = counts[row, column], "white" if shares[row, column] > 0.5 else "black"
        text = f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1e3:.0f}k" if count >= 1e4 else str(count)
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
    return figure


def _pictures(figures: Mapping[str, Any]) -> Figure:
    figure = Figure((6.5, 5), layout="constrained")
    axes, rows = figure.subplots(), figures["by_picture"].values()
    axes.plot([row["psnr"] for row in rows], [row["ssim"] for row in rows], "o", alpha=0.6)
    axes.set(xlabel="PSNR, dB", ylabel="SSIM", title=counted(figures["pictures"], "picture"))
    axes.grid()
    return figure
