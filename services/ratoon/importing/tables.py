"""Reads a CSV or TSV file as spreadsheets save it: any of three separators, and anything above the header."""

import csv
import io
import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from ratoon.errors import Invalid
from ratoon.importing import columns
from ratoon.importing.entries import Skipped
from ratoon.importing.trees import Tree, shown

SEPARATORS = ",;\t"
# The header has to be within this many lines of the top.
HEADER_LINES = 50
LONGEST_LINE = 2**20

Cells = Mapping[str, str]


@dataclass(frozen=True)
class Row:
    where: str
    # By field. One that the table has no column for is absent.
    cells: Cells


class Table:
    def __init__(self, tree: Tree, name: str, chosen: Mapping[str, str], counts: bool = False) -> None:
        self._tree, self._name = tree, name
        with self._lines() as lines:
            top = list(enumerate(itertools.islice(lines, HEADER_LINES), 1))
        tried = [
            (columns.match(header, chosen, counts), header, number, separator)
            for separator in SEPARATORS
            for number, header in _records(top, separator)
            if isinstance(header, list) and any(cell.strip() for cell in header)
        ]
        if not tried:
            raise Invalid(f"{shown(name)} is empty")
        self.columns, self._header, self._start, self._separator = max(tried, key=lambda one: (len(one[0]), -one[2]))
        for field in chosen.keys() - self.columns.keys():
            raise Invalid(f"{shown(name)} has no column {chosen[field]!r}; {self.headed}")

    @property
    def titles(self) -> dict[str, str]:
        return {field: self._header[position].strip() for field, position in self.columns.items()}

    @property
    def ignored(self) -> list[str]:
        return [
            title.strip() for at, title in enumerate(self._header) if at not in self.columns.values() and title.strip()
        ]

    @property
    def headed(self) -> str:
        return f"line {self._start} reads {self._separator.join(self._header)!r:.200}"

    def __iter__(self) -> Iterator[Row | Skipped]:
        with self._lines() as lines:
            for number, cells in _records(enumerate(lines, 1), self._separator):
                if number <= self._start:
                    continue
                where = f"{shown(self._name)}, line {number}"
                if isinstance(cells, csv.Error):
                    yield Skipped(where, f"a quote is misplaced or never closed: {cells}")
                elif self._overflows(cells):
                    counts = f"it has {len(cells)} cells, and the header {len(self._header)}"
                    yield Skipped(where, f"{counts}; put quotes around a value that holds {self._separator!r}")
                elif any(cell.strip() for cell in cells) and cells != self._header:
                    cells += [""] * (len(self._header) - len(cells))
                    yield Row(where, {field: cells[position] for field, position in self.columns.items()})

    def _overflows(self, cells: list[str]) -> bool:
        """Blank cells to spare are harmless, unless a decimal comma has pushed them out."""
        spare, at = cells[len(self._header) :], self.columns.get("latitude")
        is_split = spare and at is not None and self._separator == "," and cells[at].strip(" -").isdecimal()
        return bool(is_split) or any(cell.strip() for cell in spare)

    @contextmanager
    def _lines(self) -> Iterator[Iterator[str]]:
        with self._tree.open(self._name) as file:
            try:
                yield self._bounded(io.TextIOWrapper(file, "utf-8-sig", newline=""))
            except UnicodeDecodeError as error:
                raise Invalid(f'{shown(self._name)} is not UTF-8 text; save it as "CSV UTF-8"') from error

    def _bounded(self, text: IO[str]) -> Iterator[str]:
        while line := text.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise Invalid(f"{shown(self._name)} has a line of over {LONGEST_LINE} characters")
            yield line


def _records(lines: Iterable[tuple[int, str]], separator: str) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """A stray quote swallows the lines after it, so after an error those are read again."""
    unread, again, taken = iter(lines), deque[tuple[int, str]](), list[tuple[int, str]]()

    def feed() -> Iterator[str]:
        while numbered := again.popleft() if again else next(unread, None):
            taken.append(numbered)
            yield numbered[1]

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True):
                yield taken[0][0], cells
                taken.clear()
            return
        except csv.Error as error:
            yield taken[0][0], error
            again.extendleft(reversed(taken[1:]))
            taken.clear()
