"""Tables for terminals, papers and spreadsheets. Whatever a cell holds stays text."""

import csv
import io
import re
from dataclasses import dataclass
from typing import Any

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {symbol: f"${symbol}$" for symbol in "<>|"} | {symbol: "\\" + symbol for symbol in "&%$#_{}"}
_LATEX |= {"[": "{[}", "*": "{*}"}  # either would be read as part of the row break before it


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[Any]]

    def _cells(self) -> list[list[str]]:
        return [[" ".join(str(cell).split()) for cell in row] for row in (self.header, *self.rows)]

    def plain(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

    def markdown(self) -> str:
        header, *rows = ([re.sub(r"([\\|*_`<&\[~$])", r"\\\1", cell) for cell in row] for row in self._cells())
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))

    def latex(self) -> str:
        header, *rows = (
            " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in row) + r" \\" for row in self._cells()
        )
        lines = [rf"\begin{{tabular}}{{{'l' * len(self.header)}}}", r"\hline", header, r"\hline", *rows]
        return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])

    def csv(self) -> str:
        def inert(cell: Any) -> Any:  # a spreadsheet would run text that starts like a formula
            return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in (self.header, *self.rows))
        return text.getvalue()


def shown(summary: dict[str, Any], digits: int = 2, interval: bool = True) -> str:
    """A score, with its spread over seeds and its interval where it has them."""
    text = f"{summary['score']:.{digits}f}"
    if "spread" in summary:
        text += f" ± {summary['spread']:.{digits}f}"
    if interval and "interval" in summary:
        text += " ({:.{digits}f} to {:.{digits}f})".format(*summary["interval"], digits=digits)
    return text


def shown_p(summary: dict[str, Any]) -> str:
    return f"{summary['p']:.3f}" if "p" in summary else ""
