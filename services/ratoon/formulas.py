"""Keeps a spreadsheet from running text as a formula, in a way that reading the table undoes."""

import re

RISKY = re.compile(r"'*\s*[=+\-@]")


def defused(text: str) -> str:
    return f"'{text}" if RISKY.match(text) else text


def restored(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and RISKY.match(cell) else cell
