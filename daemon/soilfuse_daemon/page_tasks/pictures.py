"""A map as the page draws it: a raster of classes, in the classes of the farmer's report."""

from typing import Any

import numpy as np

from soilfuse_daemon.fields.grid import Grid
from soilfuse_daemon.fields.pictures.classes import Classes, shades
from soilfuse_drivers.scans import Array

_NO_CLASS = " "


def picture(grid: Grid, values: Array, classes: Classes, is_blank: Array | None = None) -> dict[str, Any]:
    """`rows` run from the north, with a letter from "a" for each pixel's class.

    Cells that are blank, and yet have a value, are a last class with no shade.
    """
    shown, labels = classes.of(values), classes.labels
    key: list[tuple[str, float | None]] = list(zip(labels, shades(shown, len(labels)).tolist()))
    if is_blank is not None:
        shown, key = np.where(is_blank, len(labels), shown), [*key, ("Not mapped", None)]
    raster = grid.raster(with_strips=True)
    codes = np.where(np.isnan(shown), ord(_NO_CLASS), ord("a") + shown).astype(np.uint8)
    return {
        "corner": raster.corner_deg(),
        "pixel": raster.pixel_deg(),
        "rows": [row.tobytes().decode() for row in raster.image(codes, ord(_NO_CLASS))[::-1]],
        "key": {
            chr(ord("a") + number): {"label": label, "shade": shade, "hectares": float(hectares)}
            for number, (label, shade) in enumerate(key)
            if (hectares := grid.hectares[shown == number].sum())
        },
    }
