"""Notices the changes that belong in the journal, whether they are made to a loaded row or by a bulk statement."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Delete, Insert, Update, event, inspect, select
from sqlalchemy.orm import InstrumentedAttribute, ORMExecuteState, Session

from ratoon.tables import Account, LookAlike, Observation, Project, Receipt, Release, State, Taxon, Token

# For each table, the column by which its changed rows are found again, and the columns whose changes matter.
WATCHED: dict[type, tuple[InstrumentedAttribute[Any], set[str]]] = {
    Token: (Token.id, {"revoked_at", "role"}),
    Account: (Account.id, {"password_hash", "invitation"}),
    Observation: (Observation.id, {"state", "erased"}),
    Receipt: (Receipt.public_id, {"claim"}),
    Release: (Release.id, {"reverted"}),
    Taxon: (Taxon.id, {"name", "merged_into", "toxicity", "sensitive", "listed_as", "is_distinct"}),
    Project: (Project.id, {"public_key"}),
}
# Look-alikes that somebody gave. Inherited ones are worked out again after a restore.
IS_GIVEN = LookAlike.listed & ~LookAlike.inherited


class Changes:
    """The watched rows that one session changes from now on. A change of look-alikes counts as one of their taxa."""

    def __init__(self, session: Session) -> None:
        self.keys: defaultdict[type, set[Any]] = defaultdict(set)
        # Of each renamed taxon, by its id.
        self.former_names: dict[int, str] = {}
        event.listen(session, "after_flush", self._note_flush)
        event.listen(session, "do_orm_execute", self._note_statement)

    def _note_flush(self, session: Session, _: object) -> None:
        for row in (*session.new, *session.dirty, *session.deleted):
            if isinstance(row, LookAlike) and row.listed and not row.inherited:
                self.keys[Taxon].add(row.taxon_id)
        for row in session.new:
            if isinstance(row, Taxon) and (row.toxicity == "toxic" or row.sensitive):
                self.keys[Taxon].add(row.id)
        for row in session.dirty:
            if type(row) in WATCHED and not _is_routine(row):
                self._note_row(row)

    def _note_row(self, row: Any) -> None:
        key, columns = WATCHED[type(row)]
        attributes = inspect(row).attrs
        if any(attributes[column].history.has_changes() for column in columns):
            self.keys[type(row)].add(getattr(row, key.key))
        if isinstance(row, Taxon) and attributes.name.history.deleted:
            self.former_names.setdefault(row.id, attributes.name.history.deleted[0])

    def _note_statement(self, execution: ORMExecuteState) -> None:
        """Called before the statement runs, while its conditions still match the rows that it will change."""
        statement = execution.statement
        if not isinstance(statement, Insert | Update | Delete) or execution.bind_mapper is None:
            return
        table = execution.bind_mapper.class_
        if table is LookAlike and isinstance(statement, Insert):
            given = [pair for pair in _assigned(execution) if pair.get("listed") and not pair.get("inherited")]
            self.keys[Taxon].update(pair["taxon_id"] for pair in given)
        elif table is LookAlike:
            self.keys[Taxon].update(_matching(execution, LookAlike.taxon_id, IS_GIVEN))
        elif table in WATCHED and isinstance(statement, Update):
            key, columns = WATCHED[table]
            if not columns.isdisjoint(_assigned(execution)[0]):
                self.keys[table].update(_matching(execution, key))


def _is_routine(row: Any) -> bool:
    """Whether this is a review, or the making of a project's first key, neither of which goes in the journal."""
    if isinstance(row, Observation):
        return row.state != State.WITHDRAWN
    if isinstance(row, Project):
        return not any(inspect(row).attrs.public_key.history.deleted)
    return False


def _assigned(execution: ORMExecuteState) -> list[dict[str, Any]]:
    """What a bulk insert or update assigns, by column, for each set of parameters that it is run with."""
    assert isinstance(execution.statement, Insert | Update)
    # SQLAlchemy has no public way to read a statement's `values()`. A test holds it to this one.
    values: Mapping[Any, Any] = execution.statement._values or {}
    fixed = {str(getattr(column, "key", column)): getattr(value, "value", value) for column, value in values.items()}
    parameters: Any = execution.parameters or {}
    return [fixed | dict(given) for given in (parameters if isinstance(parameters, list | tuple) else [parameters])]


def _matching(execution: ORMExecuteState, key: InstrumentedAttribute[Any], *conditions: Any) -> list[Any]:
    """The keys of the rows that a bulk update or delete is about to change."""
    assert isinstance(execution.statement, Update | Delete)
    if execution.is_executemany:
        return [given[key.key] for given in _assigned(execution) if key.key in given]
    query = select(key).where(*conditions)
    if execution.statement.whereclause is not None:
        query = query.where(execution.statement.whereclause)
    return list(execution.session.scalars(query, execution.parameters))
