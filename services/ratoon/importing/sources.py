"""Works out what a path holds, and reads it. A source can be read more than once, and is never held in memory."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ratoon.errors import Invalid
from ratoon.importing import class_folders, columns, darwin_core, dates, rows, trees
from ratoon.importing.darwin_core import Archive
from ratoon.importing.dates import Order
from ratoon.importing.entries import Item, Skipped
from ratoon.importing.tables import Row, Table
from ratoon.importing.trees import Tree
from ratoon.taxon_edits import LOCALE
from ratoon.text import plain

TABLES = (".csv", ".tsv", ".tab")
# A checklist of this name is read with the photos beside it.
CHECKLIST = "taxa.csv"
FOR_COUNTS = "Leaf counts need a project that was created with --task count"


@dataclass(frozen=True)
class Reading:
    """What the operator has said of a source, where it cannot say so itself."""

    date_order: Order | None = None
    # The title of the column for a field.
    columns: Mapping[str, str] = field(default_factory=dict)
    locale: str = "en"
    # Whether it is for a project that counts leaves.
    counts: bool = False


@dataclass(frozen=True)
class Source:
    items: Callable[[], Iterator[Item]]
    # The column that each field is read from.
    titles: Mapping[str, str] = field(default_factory=dict)
    ignored: Sequence[str] = ()


@contextmanager
def opened(path: Path, reading: Reading | None = None) -> Iterator[Source]:
    reading = reading or Reading()
    columns.check(reading.columns, reading.counts)
    if not re.fullmatch(LOCALE, reading.locale):
        raise Invalid(f"--locale is {reading.locale!r}; write it as vi, or pt-BR")
    with ExitStack() as stack:
        if not path.exists():
            raise Invalid(f"there is no folder or file {path}")
        if path.is_dir() or path.suffix.lower() == ".zip":
            tree = trees.Folder(path) if path.is_dir() else stack.enter_context(trees.zipped(path))
            yield (
                _of_counts(tree, tree.top(), path.resolve().name.removesuffix(".zip"), reading)
                if reading.counts
                else _of_tree(tree, reading, stack)
            )
        elif path.suffix.lower() in (*TABLES, ".txt") and reading.counts:
            yield _of_counts(trees.Folder(path.parent), [path.name], path.resolve().parent.name, reading)
        elif path.suffix.lower() in (*TABLES, ".txt"):
            tree = trees.Folder(path.parent)
            table = Table(tree, path.name, reading.columns)
            if not ("file" in table.columns or columns.names_taxa(table.columns)):
                raise Invalid(
                    f"{path.name} has no column of photos (file, url) or of names (label, scientific_name), as"
                    f" {table.headed}; name them, as in --column file=TITLE --column label=TITLE. {FOR_COUNTS}"
                )
            yield Source(_of_rows(table, tree, reading), table.titles, table.ignored)
        else:
            raise Invalid(f"{path.name} is not a folder, a zip, or a CSV or TSV table; save a workbook as CSV UTF-8")


def holds_counts(tree: Tree) -> bool:
    """Whether a table at its top gives its photos' counts, and neither that nor class folders give their labels."""
    for name in (name for name in tree.top() if name.lower().endswith(TABLES)):
        with suppress(Invalid):
            counted, labelled = (Table(tree, name, {}, counts).columns for counts in (True, False))
            if counted.keys() >= {"file", "count"} and not ("file" in labelled and columns.names_taxa(labelled)):
                return "file" not in labelled or "count" in name.lower() or not class_folders.has_classes(tree)
    return False


def _of_tree(tree: Tree, reading: Reading, stack: ExitStack) -> Source:
    if not reading.columns and holds_counts(tree):
        raise Invalid(f"a table here gives counts, and no labels. {FOR_COUNTS}")
    top = tree.top()
    parts = [_of_rows(Table(tree, CHECKLIST, {}), tree, reading)] if CHECKLIST in top else []
    table: Table | Archive | None = None
    if darwin_core.DESCRIPTOR in top:
        table = stack.enter_context(darwin_core.opened(tree, reading.columns))
        parts.append(_of_rows(table, tree, reading))
    elif listing := _listing(tree, top, reading):
        table = listing
        parts += [_of_rows(listing, tree, reading), lambda: _unlisted(listing, tree)]
    else:
        class_folders.refuse_wrapper(tree)
        parts.append(lambda: (one for one in class_folders.read(tree) if one.where != CHECKLIST))
    return Source(
        lambda: (item for part in parts for item in part()), *((table.titles, table.ignored) if table else ())
    )


def _of_counts(tree: Tree, names: list[str], place: str, reading: Reading) -> Source:
    """Without a column for it, the domain is the name of the table's folder, so that the gate tells sets apart."""
    names = [name for name in names if name.lower().endswith(TABLES) or len(names) == 1]
    tables = {name: Table(tree, name, reading.columns, counts=True) for name in names}
    found = {name: table for name, table in tables.items() if table.columns.keys() >= {"file", "count"}}
    if len(found) > 1:
        raise Invalid(f"{' and '.join(found)} each give counts here; import the one that you mean by its own path")
    for table in found.values():
        return Source(_of_rows(table, tree, reading, place), table.titles, table.ignored)
    seen = "".join(f" In {name}, {table.headed};" for name, table in list(tables.items())[:1])
    raise Invalid(
        f"counts come in a table, such as counts.csv, with a column of photos (rgb, file) and one of counts.{seen}"
        " name them, as in --column file=TITLE --column count=TITLE"
    )


def _listing(tree: Tree, top: list[str], reading: Reading) -> Table | None:
    """The table that labels a tree's photos. Where there is one, folders such as `images` are not classes."""
    found, has_classes = {}, class_folders.has_classes(tree)
    for name in (name for name in top if name.lower().endswith(TABLES) and name != CHECKLIST):
        try:
            table = Table(tree, name, reading.columns)
        except Invalid:
            if has_classes and not reading.columns:
                continue
            raise
        # Beside class folders, `name` is likelier to be the photographer's.
        labels = columns.names_taxa(table.columns) and not (
            has_classes and plain(table.titles.get("label", "")) == "name"
        )
        if "file" in table.columns and (labels or "label" in reading.columns):
            found[name] = table
        elif "file" in table.columns and not has_classes:
            raise Invalid(
                f"{name} lists photos, and {table.headed}; say which is their label, with --column label=TITLE"
            )
    if len(found) > 1:
        raise Invalid(f"{' and '.join(found)} each label photos here; import the one that you mean by its own path")
    return next(iter(found.values()), None)


def _unlisted(table: Table, tree: Tree) -> Iterator[Skipped]:
    listed = set()
    for row in (row for row in table if isinstance(row, Row)):
        with suppress(Invalid):
            listed.add(hash(tree.find(rows.tidy(row.cells["file"]))))
    for name in tree.walk():
        if isinstance(name, str) and class_folders.is_photo(name) and hash(name) not in listed:
            yield Skipped(trees.shown(name), "the table beside it does not list it")


def _of_rows(table: Table | Archive, tree: Tree, reading: Reading, domain: str = "") -> Callable[[], Iterator[Item]]:
    order = reading.date_order or dates.order_of(rows.when(row.cells) for row in table if isinstance(row, Row))
    return lambda: rows.read(table, tree, order, reading.locale, domain)
