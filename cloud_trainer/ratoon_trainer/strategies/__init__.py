"""The ways to learn. A strategy touches no database, so the service and experiments run the same code."""

from importlib import import_module
from typing import Protocol

from ratoon.settings import Settings
from ratoon_trainer.candidate import Candidate
from ratoon_trainer.pool import Pool
from ratoon_trainer.task import Task


class Strategy(Protocol):
    def update(self, previous: Candidate | None, pool: Pool, task: Task) -> Candidate: ...


def strategy_for(settings: Settings) -> Strategy:
    """Each name in `StrategyName` is a module here, with a class of that name. Only the chosen one is imported."""
    strategy: Strategy = getattr(import_module(f"{__name__}.{settings.strategy}"), settings.strategy.title())(settings)
    return strategy
