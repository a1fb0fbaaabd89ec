"""A project's taxa, indexed in memory for loose comparisons of names."""

from collections.abc import Iterable
from functools import cached_property

from ratoon.name_matching import NameIndex
from ratoon.tables import Taxon


class Catalogue:
    """The names are read when an index is first used, so a catalogue is good until a taxon is added or renamed."""

    def __init__(self, taxa: Iterable[Taxon]) -> None:
        self.taxa = {taxon.id: taxon for taxon in taxa}

    @cached_property
    def main_names(self) -> NameIndex:
        return NameIndex((taxon.id, taxon.name) for taxon in self.taxa.values())

    @cached_property
    def scientific(self) -> NameIndex:
        """Names and synonyms."""
        return NameIndex((taxon.id, name) for taxon in self.taxa.values() for name in (taxon.name, *taxon.synonyms))

    @cached_property
    def every_name(self) -> NameIndex:
        """Names, synonyms and common names."""
        return NameIndex(
            (taxon.id, name)
            for taxon in self.taxa.values()
            for name in (taxon.name, *taxon.synonyms, *common_names(taxon))
        )

    @cached_property
    def groups(self) -> NameIndex:
        """The genus and the family that each taxon is recorded to be in."""
        return NameIndex(
            (taxon.id, name) for taxon in self.taxa.values() for name in (taxon.genus, taxon.family) if name
        )


def common_names(taxon: Taxon) -> set[str]:
    """A taxon's common names, each also without a remark in brackets, which in a checklist names its language."""
    names = {*taxon.names.values(), *taxon.common_names}
    return names | {name.partition(" (")[0] for name in names}
