"""`enhance`: light dark and unevenly lit pictures."""

from dataclasses import replace

import numpy as np

from inspectcli.core.records import Record
from inspectcli.core.stream import Stream
from inspectcli.io.loading import load_rgb, load_scaled
from inspectcli.ops import gamma
from inspectcli.stages.each import each_picture


def enhance(stream: Stream, *, threads: int | None = None) -> Stream:
    """Correct each picture by adaptive gamma. One that is well exposed, or was enhanced before, stays as it is."""

    def light(record: Record) -> Record:
        if record.attributes.get("enhanced") or (pixels := gamma.enhance(*load_scaled(record))) is None:
            return record
        return replace(
            record, pixels=pixels, window=None, decoder=None, attributes=record.attributes | {"enhanced": True}
        )

    return stream.then(each_picture(light, stream.records(), threads), lambda header: header.with_stage("enhance"))


def model_input(record: Record, longest: int, enhanced: bool) -> np.ndarray:
    """A picture as a model sees it. One that learnt from `enhanced` pictures has raw ones enhanced, and none twice."""
    pixels = load_rgb(record, longest)
    lit = gamma.enhance(pixels) if enhanced and not record.attributes.get("enhanced") else None
    return pixels if lit is None else lit
