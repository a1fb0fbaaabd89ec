"""The tasks, by the name that a project's settings give."""

from ratoon_trainer.classifying.task import Classify
from ratoon_trainer.counting.task import Count
from ratoon_trainer.task import Task

TASKS: dict[str, Task] = {"classify": Classify(), "count": Count()}
