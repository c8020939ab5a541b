import cv2
import numpy as np
import pytest
from helpers import noise

from inspectcli.ops.tiling import STRIDE
from inspectcli.runtime.dense import Tiler


def test_tiles_cover_every_length_once_and_keep_their_margins():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        tiler = Tiler(int(rng.integers(8, 40)) * STRIDE, int(rng.integers(0, 7)) * 16)
        length = int(rng.integers(1, 7000))
        side, spans = tiler.spans(length)
        assert side <= tiler.side and side % STRIDE == 0
        assert [first for _, first, _ in spans] + [length] == [0] + [last for _, _, last in spans]
        for start, first, last in spans:
            assert start % STRIDE == 0 and 0 <= start <= first < last <= start + side
            assert first == 0 or first - start >= tiler.margin
            assert last == length or start + side - last >= tiler.margin


@pytest.mark.parametrize("cell", [1, 4])
@pytest.mark.parametrize("size", [(700, 333), (31, 900), (5, 3)])
def test_tiles_give_what_one_pass_gives(size, cell):
    shapes = set()

    def network(batch):
        shapes.add(batch.shape)
        return cv2.blur(batch[0], (33, 33), borderType=cv2.BORDER_REPLICATE)[None, ::cell, ::cell]

    pixels = noise(*size)
    tiled = Tiler(128, 16, cell, fill=9).whole(network, pixels, threads=2)
    assert len(shapes) == 1
    assert tiled.shape == (-(-size[1] // cell), -(-size[0] // cell), 3)
    np.testing.assert_array_equal(tiled, Tiler(1024, 16, cell, fill=9).whole(network, pixels))
