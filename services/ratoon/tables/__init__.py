"""The database's tables. Only `ratoon_migrations` creates or changes them."""

from ratoon.tables.base import Base
from ratoon.tables.journal import JournalEntry, LastBackup
from ratoon.tables.observations import (
    FingerprintBand,
    Observation,
    Recall,
    Receipt,
    Review,
    Scorer,
    Split,
    SplitCounter,
    StandingReview,
    State,
)
from ratoon.tables.people import Account, Contributor, DailyUsage, EarlierToken, RateCount, Role, SignIn, Token
from ratoon.tables.projects import Event, Increment, Job, JobState, Lane, Patch, Project, Release, Rollout
from ratoon.tables.taxa import LookAlike, Taxon, TaxonKey

__all__ = [
    "Account",
    "Base",
    "Contributor",
    "DailyUsage",
    "EarlierToken",
    "Event",
    "FingerprintBand",
    "Increment",
    "Job",
    "JobState",
    "JournalEntry",
    "Lane",
    "LastBackup",
    "LookAlike",
    "Observation",
    "Patch",
    "Project",
    "RateCount",
    "Recall",
    "Receipt",
    "Release",
    "Review",
    "Role",
    "Rollout",
    "Scorer",
    "SignIn",
    "Split",
    "SplitCounter",
    "StandingReview",
    "State",
    "Taxon",
    "TaxonKey",
    "Token",
]
