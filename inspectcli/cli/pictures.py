"""The commands that change, cut and show pictures."""

from typing import Annotated, Literal

from typer import Option

import inspectcli
from inspectcli.cli import piping
from inspectcli.cli.options import Dest, Piping, Seed, Source, listed, parse_size, score_option


def draw(
    source: Source = "-",
    dest: Dest = "-",
    *,
    truth: Annotated[
        str | None, Option(metavar="DATA", help="Colour hits green, false alarms amber and misses red.")
    ] = None,
    min_score: Annotated[
        float | None, score_option("Draw findings from this score up. Default: the model's thresholds.")
    ] = None,
    pipe: Piping,
) -> None:
    """Paint findings or labels on their pictures.

    \b
    Example:
      inspect draw found.json drawn/
    """
    known = piping.read(truth, pipe, format=None, need_pictures=False).collect() if truth else None
    piping.run(
        "draw", source, dest, pipe,
        lambda stream: inspectcli.draw(stream, truth=known, min_score=min_score, threads=pipe.threads), truth=known,
    )  # fmt: skip


def enhance(source: Source = "-", dest: Dest = "-", *, pipe: Piping) -> None:
    """Light dark and unevenly lit pictures by adaptive gamma.

    \b
    Example:
      inspect enhance photos/ lit/
    """
    piping.run("enhance", source, dest, pipe, lambda stream: inspectcli.enhance(stream, threads=pipe.threads))


def augment(
    source: Source = "-",
    dest: Dest = "-",
    *,
    copies: Annotated[int, Option(min=1, metavar="N", help="Copies of each picture.")] = 1,
    seed: Seed = 0,
    size: Annotated[
        str | None,
        Option(metavar="N|WxH", help="Cut a window that holds an object whole. Default: the picture's size."),
    ] = None,
    perspective: Annotated[
        float, Option(min=0, max=0.2, metavar="X", help="How far corners move, as a share of the sides.")
    ] = 0.08,
    rotate: Annotated[float, Option(min=0, max=180, metavar="DEGREES", help="The largest turn.")] = 15,
    mirror: Annotated[bool, Option(help="Mirror in both directions.")] = True,
    brightness: Annotated[
        float, Option(min=0, max=1, metavar="X", help="The largest change of brightness and contrast.")
    ] = 0.25,
    noise: Annotated[float, Option(min=0, max=50, metavar="LEVELS", help="The strongest Gaussian noise.")] = 8,
    blur: Annotated[int, Option(min=0, max=99, metavar="PX", help="The longest motion blur.")] = 9,
    pipe: Piping,
) -> None:
    """Make randomly changed copies, with their labels following.

    A strength of 0 turns its operation off.

    \b
    Example:
      inspect augment train.json more/ --copies 3 --seed 1
    """
    window = parse_size(size)
    piping.run(
        "augment", source, dest, pipe,
        lambda stream: inspectcli.augment(
            stream, copies=copies, seed=seed, size=window, perspective=perspective, rotate=rotate, mirror=mirror,
            brightness=brightness, noise=noise, blur=blur, threads=pipe.threads,
        ),
    )  # fmt: skip


def crop(
    source: Source = "-",
    dest: Dest = "-",
    *,
    mode: Annotated[
        Literal["grid", "contain", "objects"],
        Option(help="Tiles, a random window that holds each object whole, or each object's own box."),
    ] = "grid",
    size: Annotated[
        str | None,
        Option(metavar="N|WxH", help="The crops' size; for objects, their least. Default: 640, and none for objects."),
    ] = None,
    overlap: Annotated[int, Option(min=0, metavar="PX", help="grid: how much neighbouring tiles share.")] = 0,
    whole: Annotated[bool, Option("--whole", help="grid: keep only tiles that hold a whole object.")] = False,
    around: Annotated[
        list[str] | None,
        Option(metavar="NAME,NAME", help="The classes of the objects to crop for. Default: all."),
    ] = None,
    margin: Annotated[
        float, Option(min=0, max=10, metavar="X", help="objects: the border, as a share of the box.")
    ] = 0.1,
    copies: Annotated[int, Option(min=1, metavar="N", help="contain: windows for each object.")] = 1,
    seed: Seed = 0,
    pipe: Piping,
) -> None:
    """Cut pictures into crops that remember their photo.

    \b
    Example:
      inspect crop train.json tiles/ --mode grid --size 128
    """
    tile = parse_size(size)
    piping.run(
        "crop", source, dest, pipe,
        lambda stream: inspectcli.crop(
            stream, mode, size=tile, overlap=overlap, whole=whole, around=listed(around, stream.header.names),
            margin=margin, copies=copies, seed=seed,
        ),
    )  # fmt: skip


def merge(source: Source = "-", dest: Dest = "-", *, pipe: Piping) -> None:
    """Put findings made on crops back on their photos.

    \b
    Example:
      inspect crop photos/ --size 192 --overlap 48 | inspect detect --model rope.model | inspect merge - found.json
    """
    piping.run("merge", source, dest, pipe, inspectcli.merge)
