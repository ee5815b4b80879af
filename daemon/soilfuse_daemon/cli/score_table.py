"""A table of scores in the terminal."""

import sys
from collections.abc import Collection, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def print_scores(rows: Sequence[Mapping[str, str]], left_out_if_narrow: Collection[str] = ()) -> None:
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 250)
    headings = [heading for heading in rows[0] if console.width >= 140 or heading not in left_out_if_narrow]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(
            heading, justify="left" if heading in ("Attribute", "Method", "Verdict") else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(row[heading] for heading in headings))
    console.print(table)
