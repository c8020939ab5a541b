"""The colours of classes."""

import colorsys

type Colour = tuple[int, int, int]


def class_colour(number: int) -> Colour:
    """A bright colour. Steps of the golden ratio round the hue circle keep neighbouring classes apart."""
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb((0.12 + number * 0.618034) % 1, 0.75, 1))
    return red, green, blue
