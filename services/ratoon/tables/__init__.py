"""The database's tables. Only `ratoon_migrations` creates or changes them."""

from ratoon.tables.base import Base
from ratoon.tables.observations import (
    FingerprintBand,
    Observation,
    Receipt,
    Review,
    Split,
    SplitCounter,
    StandingReview,
    State,
)
from ratoon.tables.people import Account, Contributor, Role, SignIn, Token
from ratoon.tables.projects import Increment, Job, JobState, Lane, Patch, Project, Release, Rollout
from ratoon.tables.taxa import LookAlike, Taxon, TaxonKey

__all__ = [
    "Account",
    "Base",
    "Contributor",
    "FingerprintBand",
    "Increment",
    "Job",
    "JobState",
    "Lane",
    "LookAlike",
    "Observation",
    "Patch",
    "Project",
    "Receipt",
    "Release",
    "Review",
    "Role",
    "Rollout",
    "SignIn",
    "Split",
    "SplitCounter",
    "StandingReview",
    "State",
    "Taxon",
    "TaxonKey",
    "Token",
]
