"""Keeps text in a CSV cell as text, whatever a spreadsheet would make of it."""

import re

# What a spreadsheet would run as a formula or lose digits of, and such text once it is marked.
UNSAFE_CELL = r"'*(?:[ \n]*[=+\-@\t\r]|0[0-9]|[0-9]{16})"
_UNSAFE_CELL = re.compile(UNSAFE_CELL)


def text_cell(text: str) -> str:
    """Put an apostrophe before a CSV cell that a spreadsheet would not keep as text."""
    return f"'{text}" if _UNSAFE_CELL.match(text) else text


def unmarked(cell: str) -> str:
    """Undo `text_cell`."""
    return cell[1:] if cell.startswith("'") and _UNSAFE_CELL.match(cell) else cell
