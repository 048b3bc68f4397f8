"""Creates and saves Matplotlib figures."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from driftwire.agents.files.writing import open_atomically
from driftwire.models.errors import DriftwireError

_IMAGE_FORMATS = ("png", "svg", "pdf")


def create_subplots(row_count: int, column_count: int, width: float, height: float) -> tuple[Figure, list[list[Axes]]]:
    """`width` and `height` are the size of each subplot, in inches."""
    figure = Figure((column_count * width, row_count * height), layout="constrained")
    grid: list[list[Axes]] = figure.subplots(row_count, column_count, squeeze=False).tolist()
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.93")
        axes.set_axisbelow(True)
    return figure, grid


def save_figure(figure: Figure, path: Path) -> None:
    image_format = path.suffix[1:].lower()
    if image_format not in _IMAGE_FORMATS:
        raise DriftwireError(f"a plot's name must end in .png, .svg or .pdf, and {path} does not")
    with open_atomically(path) as file:
        figure.savefig(file, format=image_format, dpi=100)
