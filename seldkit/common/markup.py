"""Tables in plain text, Markdown and LaTeX, and the escaping of users' text for those formats and for CSV."""

import re
from collections.abc import Sequence

Grid = Sequence[Sequence[str]]
"""The rows of a table, starting with the header. The first column is aligned left, and the others right."""

_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, [ and * would be read as options of the \\ before them
    "]": "{]}",
    "*": "{*}",
    "°": r"$^\circ$",
    "±": r"$\pm$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
}


def one_line(text: str) -> str:
    """Return the text with a space in place of each line break and each other unprintable character."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def markdown(text: str) -> str:
    """Escape a text for Markdown. An underscore inside a word has no meaning there, and is left as it is."""
    special = r"[\\`*\[\]<>|&~$#]"
    underscore_at_edge = r"(?<![^\W_])_|_(?![^\W_])"  # [^\W_] is a letter or a digit
    return re.sub(f"{special}|{underscore_at_edge}", r"\\\g<0>", one_line(text))


def latex(text: str) -> str:
    """Escape a text for LaTeX."""
    return "".join(_LATEX_ESCAPES.get(character, character) for character in one_line(text))


def spreadsheet(text: str) -> str:
    """Escape a text for a CSV cell. If a spreadsheet would run the text as a formula, put an apostrophe before it."""
    text = one_line(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def plain_table(grid: Grid) -> str:
    """Return a table as plain text with aligned columns."""
    rows = _pad_cells([[one_line(cell) for cell in row] for row in grid])
    return "\n".join("  ".join(row).rstrip() for row in rows)


def markdown_table(grid: Grid) -> str:
    """Return a Markdown table. The cells must already be escaped."""
    header, *rows = _pad_cells(grid)
    rule = [":".ljust(len(header[0]), "-")]  # the colon marks the side to which a column is aligned
    rule += [":".rjust(len(cell), "-") for cell in header[1:]]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def latex_table(grid: Grid) -> str:
    """Return a LaTeX `tabular`, which needs the package booktabs. The cells must already be escaped."""
    header, *rows = (" & ".join(row) + r" \\" for row in _pad_cells(grid))
    alignment = "l" + "r" * (len(grid[0]) - 1)
    begin = r"\begin{tabular}{" + alignment + "}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"])


def latex_float(grid: Grid, caption: str) -> str:
    """Return a LaTeX `table*` with a caption. The cells must already be escaped, but the caption is plain text."""
    head = [r"\begin{table*}", r"\centering\small\tabcolsep=4pt", rf"\caption{{{latex(caption)}}}"]
    return "\n".join([*head, latex_table(grid), r"\end{table*}"])


def _pad_cells(grid: Grid) -> list[list[str]]:
    """Pad each cell with spaces to the width of its column, which is at least 2."""
    widths = [max(2, *map(len, column)) for column in zip(*grid)]
    padded = []
    for first, *others in grid:
        right_aligned = [cell.rjust(width) for cell, width in zip(others, widths[1:])]
        padded.append([first.ljust(widths[0]), *right_aligned])
    return padded
