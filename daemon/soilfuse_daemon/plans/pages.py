"""A4 pages that are filled from the top: headings, paragraphs, tables and room for a map."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.typing import ColorType

from soilfuse_daemon.fields.pictures.lettering import POINTS_AN_INCH, text_width_in, wrapped
from soilfuse_drivers.io.output import replacing

_PAGE_IN = (8.27, 11.69)
_MARGIN_IN, _FOOT_IN = 0.8, 0.9
WIDTH_IN = _PAGE_IN[0] - 2 * _MARGIN_IN
TEXT_SIZE, SMALL_SIZE = 9.5, 8.0
_LEADING = 1.45
_GAP_IN, _SWATCH_IN = 0.22, 0.3
_INK, _ACCENT, _GREY = "#1d2420", "#2f5d3a", "#66706a"


class Pages:
    """Lengths are in inches from a page's top left corner. What does not fit goes on a new page."""

    def __init__(self, footer: str) -> None:
        self._footer = footer
        self._figures: list[Figure] = []
        self._top_in = 0.0

    @property
    def room_in(self) -> float:
        return _PAGE_IN[1] - _FOOT_IN - self._top_in

    def new_page(self) -> None:
        self._figures.append(Figure(_PAGE_IN))
        self._top_in = _MARGIN_IN

    def heading(self, text: str, size: float = 15) -> None:
        if self._top_in > _MARGIN_IN:
            self._top_in += 0.2
        if self.room_in < 1.2:
            self.new_page()
        self.paragraph(text, size, "bold", _ACCENT)

    def paragraph(self, text: str, size: float = TEXT_SIZE, weight: str = "normal", colour: str = _INK) -> None:
        for line in wrapped(text, WIDTH_IN, size, weight):
            if self.room_in < _line_in(size):
                self.new_page()
            self._write(_MARGIN_IN, self._top_in, line, size, weight, colour)
            self._top_in += _line_in(size)
        self._top_in += 0.08

    def aside(self, text: str) -> None:
        self.paragraph(text, SMALL_SIZE, colour=_GREY)

    def table(
        self,
        headings: Sequence[str],
        rows: Sequence[Sequence[str]],
        numeric: Sequence[int] = (),
        swatches: Sequence[ColorType] = (),
    ) -> None:
        """`numeric` columns are set to the right. The headings repeat on each page, unless all are empty."""
        left_in = _MARGIN_IN + (_SWATCH_IN if swatches else 0)
        widths_in = _column_widths([headings, *rows], _MARGIN_IN + WIDTH_IN - left_in)
        if any(headings):
            self._row(headings, left_in, widths_in, numeric, "bold")
        for number, row in enumerate(rows):
            if self.room_in < 3 * _line_in(TEXT_SIZE):
                self.new_page()
                self._row(headings, left_in, widths_in, numeric, "bold")
            if number < len(swatches):
                corner = self._place(_MARGIN_IN, self._top_in + 0.15)
                size = 0.2 / _PAGE_IN[0], 0.15 / _PAGE_IN[1]
                self._figures[-1].add_artist(
                    Rectangle(corner, *size, facecolor=swatches[number], edgecolor=_GREY, lw=0.4)
                )
            self._row(row, left_in, widths_in, numeric, "normal")
        self._top_in += 0.12

    def axes(self, width_in: float, height_in: float) -> Axes:
        """In the middle of the width."""
        if self.room_in < height_in:
            self.new_page()
        self._top_in += height_in
        corner = self._place(_MARGIN_IN + (WIDTH_IN - width_in) / 2, self._top_in)
        self._top_in += 0.12
        return self._figures[-1].add_axes((*corner, width_in / _PAGE_IN[0], height_in / _PAGE_IN[1]))

    def save(self, path: Path, title: str) -> None:
        """A picture has only the first page."""
        footer, *rest = wrapped(self._footer, WIDTH_IN - 1.2, SMALL_SIZE)
        for number, figure in enumerate(self._figures, 1):
            left, bottom = self._place(_MARGIN_IN, _PAGE_IN[1] - 0.55)
            figure.text(left, bottom, f"{footer} …" if rest else footer, size=SMALL_SIZE, color=_GREY)
            figure.text(
                1 - left, bottom, f"Page {number} of {len(self._figures)}", size=SMALL_SIZE, color=_GREY, ha="right"
            )
        with replacing(path) as temporary:
            if path.suffix.lower() != ".pdf":
                self._figures[0].savefig(temporary, dpi=130)
                return
            with PdfPages(temporary, metadata={"Title": title, "Creator": "soilfuse"}) as document:
                for figure in self._figures:
                    document.savefig(figure, dpi=300)

    def _row(
        self, cells: Sequence[str], left_in: float, widths_in: list[float], numeric: Sequence[int], weight: str
    ) -> None:
        columns = [wrapped(cell, width_in, TEXT_SIZE, weight) for cell, width_in in zip(cells, widths_in)]
        for column, (lines, width_in) in enumerate(zip(columns, widths_in)):
            for number, line in enumerate(lines):
                top_in = self._top_in + number * _line_in(TEXT_SIZE)
                side, x_in = ("right", left_in + width_in) if column in numeric else ("left", left_in)
                self._write(x_in, top_in, line, TEXT_SIZE, weight, _INK, side)
            left_in += width_in + _GAP_IN
        self._top_in += max(map(len, columns)) * _line_in(TEXT_SIZE) + 0.05
        ends = [self._place(x_in, self._top_in - 0.04) for x_in in (_MARGIN_IN, left_in - _GAP_IN)]
        self._figures[-1].add_artist(Line2D(*zip(*ends), color=_GREY if weight == "bold" else "0.88", linewidth=0.5))

    def _write(
        self, left_in: float, top_in: float, text: str, size: float, weight: str, colour: str, side: str = "left"
    ) -> None:
        baseline = self._place(left_in, top_in + size / POINTS_AN_INCH)
        self._figures[-1].text(*baseline, text, size=size, weight=weight, color=colour, ha=side)

    @staticmethod
    def _place(left_in: float, top_in: float) -> tuple[float, float]:
        return left_in / _PAGE_IN[0], 1 - top_in / _PAGE_IN[1]


def _line_in(size: float) -> float:
    return _LEADING * size / POINTS_AN_INCH


def _column_widths(rows: Sequence[Sequence[str]], room_in: float) -> list[float]:
    """As wide as their texts. If that is too wide, the widest are narrowed, and wrap."""
    longest = [[column[0], *sorted(dict.fromkeys(column), key=len)[-20:]] for column in zip(*rows)]
    widths_in = [max(text_width_in(text, TEXT_SIZE, "bold") for text in texts) + 0.02 for texts in longest]
    room_in -= _GAP_IN * (len(widths_in) - 1)
    for count, width_in in enumerate(sorted(widths_in)):
        if width_in > (share_in := room_in / (len(widths_in) - count)):
            return [min(each, share_in) for each in widths_in]
        room_in -= width_in
    return widths_in
