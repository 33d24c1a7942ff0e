"""Rows as aligned text."""

from collections.abc import Sequence


def table_text(rows: Sequence[Sequence[object]]) -> str:
    """A table whose first row is the heading. Columns of numbers are aligned on the right."""
    cells = [[_cell_text(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    has_numbers = [any(isinstance(cell, int | float) for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for row in cells:
        columns = zip(row, widths, has_numbers, strict=True)
        aligned = [cell.rjust(width) if is_number else cell.ljust(width) for cell, width, is_number in columns]
        lines.append("  ".join(aligned).rstrip())
    return "\n".join(lines)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.4g}"
    return "" if cell is None else str(cell)
