"""A map as a picture, with its uncertainty beside it."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure

from soilfuse_daemon.fields.field_map import ZONES_TITLE, FieldMap
from soilfuse_drivers.io.output import replacing

FORMATS = (".png", ".svg", ".pdf")


def draw(field: FieldMap, path: Path, job: str) -> None:
    grid = field.grid
    low, high = grid.centres.min(axis=0) - grid.cell_m / 2, grid.centres.max(axis=0) + grid.cell_m / 2
    columns, rows = ((grid.centres - low) // grid.cell_m).astype(int).T
    label = f"{field.name} ({field.unit})" if field.unit else field.name
    panels = [(ZONES_TITLE, field.values, "viridis")]
    if field.half_widths is not None:
        panels = [
            (label, field.values, "viridis"),
            (f"Uncertainty: ± {field.unit}, 90 %".replace(" ,", ","), field.half_widths, "Oranges"),
        ]
    with rc_context({"text.parse_math": False}), replacing(path) as temporary:  # a $ in a name is only a $
        width = np.clip(4.5 * np.divide(*(high - low)), 2.5, 6)
        figure = Figure((max((width + 1.8) * len(panels), 8), 6), layout="compressed")
        for axes, (title, values, colours) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels):
            image = np.full((rows.max() + 1, columns.max() + 1), np.nan)
            image[rows, columns] = values
            zones = int(values.max()) if field.half_widths is None else 0
            shown = axes.imshow(
                image,
                colormaps[colours].resampled(zones or 256),
                origin="lower",
                extent=(low[0], high[0], low[1], high[1]),
                interpolation="nearest",
                vmin=0.5 if zones else None,
                vmax=zones + 0.5 if zones else None,
            )
            axes.plot(
                *field.track[:: max(len(field.track) // 5000, 1)].T, ".", color="black", markersize=0.8, alpha=0.5
            )
            axes.plot(*field.stops.T, "^", color="white", markeredgecolor="black")
            axes.set(title=title, xlabel="Metres east", ylabel="Metres north")
            figure.colorbar(shown, ax=axes, shrink=0.8, ticks=range(1, zones + 1) if zones else None)
        figure.suptitle(job, fontweight="bold")
        figure.supxlabel(
            f"{field.caption}\nMetres are from {grid.plane.lat_deg:.6f}, {grid.plane.lon_deg:.6f}.", fontsize=8
        )
        figure.savefig(temporary, dpi=130)
