"""Where plotly.js lies, inside the plotly package. Importing that package would only cost time."""

from importlib.metadata import distribution
from pathlib import Path


def plotly_script() -> Path:
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
