"""The student of Zheng and Song's crane steel paper. Its layers' widths and kernels are not given, so they are ours."""

from collections.abc import Sequence

from torch import Tensor, nn

KERNELS = (5, 3, 4, 4)
"""They leave 7 x 7 cells of a 100 x 100 block, which the paper's 7 x 7 branch reads whole."""
SMALLEST = 52
"""The side that leaves one cell."""


class ShallowCnn(nn.Module):
    """Four convolutions with sigmoids, three max-pools and one fully connected layer, on a grey block less its mean."""

    def __init__(self, classes: int, size: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for number, (inputs, outputs, kernel) in enumerate(zip((1, *widths[:-1]), widths, KERNELS, strict=True)):
            # Batch norm, which folds into the convolution on export, keeps the sigmoids out of their flat ends.
            layers += [nn.Conv2d(inputs, outputs, kernel, bias=False), nn.BatchNorm2d(outputs)]
            # Pooling before the sigmoid gives the same result from a quarter of the exponentials.
            layers += [nn.MaxPool2d(2), nn.Sigmoid()] if number < 3 else [nn.Sigmoid()]
        self.body = nn.Sequential(*layers)
        width, height = ((side - SMALLEST) // 8 + 1 for side in size)
        self.length = widths[-1] * width * height
        self.head = nn.Linear(self.length, classes)
        nn.init.zeros_(self.head.weight)

    def features(self, pictures: Tensor) -> Tensor:
        """(B, length) from (B, H, W, 3) uint8 RGB blocks."""
        red, green, blue = pictures.float().unbind(-1)
        grey = (0.299 * red + 0.587 * green + 0.114 * blue)[:, None] / 64
        return self.body(grey - grey.mean(dim=(2, 3), keepdim=True)).flatten(1) - 0.5

    def forward(self, pictures: Tensor) -> tuple[Tensor]:
        """(B, 1, classes) scores."""
        return (self.head(self.features(pictures)).float().softmax(-1)[:, None],)
