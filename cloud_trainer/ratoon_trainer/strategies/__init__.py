"""The ways to learn. A strategy touches no database, so the service and experiments run the same code."""

from abc import ABC, abstractmethod
from importlib import import_module

from ratoon.settings import Settings
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.pool import Pool
from ratoon_trainer.proposal import Proposal
from ratoon_trainer.task import Task


class Strategy(ABC):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate: ...

    def propose(self, previous: Candidate | None, pool: Pool, task: Task, last: Proposal | None) -> Proposal | None:
        """Asked after each update: should a deep run follow? `last` is the latest one that did, however it ended."""
        return None


def strategy_for(settings: Settings) -> Strategy:
    """Each name in `StrategyName` is a module here, with a class of that name. Only the chosen one is imported."""
    kind: type[Strategy] = getattr(import_module(f"{__name__}.{settings.strategy}"), settings.strategy.title())
    return kind(settings)
