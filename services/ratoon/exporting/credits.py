"""The credits of a whole export, which stand in for those that its sensitive records lack.

They list everyone, with no counts, and the creators apart from the licences. Anything finer could be compared with
the other records, to find whose photo was withheld.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ratoon.licences import UNSTATED

FILE = "credits.txt"
PREFACE = """\
The records of sensitive taxa do not name their creator, licence or source, which could lead to where they grow.
Each of those photos is by one of the creators below, unless its creator is unknown, and under one of the licences.
They were resized and saved again. To reuse one, keep this file with it and meet the terms of every licence here,
or ask the publisher of this export for that photo's own terms.
"""


@dataclass
class Credits:
    creators: set[str] = field(default_factory=set)
    licences: set[str] = field(default_factory=set)

    def add(self, creator: str | None, licence: str | None) -> None:
        if creator:
            self.creators.add(creator)
        self.licences.add(licence or UNSTATED)

    def text(self) -> str:
        return "\n".join([PREFACE, _section("Creators", self.creators), _section("Licences", self.licences)])


def _section(title: str, names: Iterable[str]) -> str:
    return f"{title}:\n" + "".join(f"  {name}\n" for name in sorted(names))
