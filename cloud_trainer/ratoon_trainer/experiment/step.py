"""What is recorded of each training step of an experiment."""

from pydantic import BaseModel

from ratoon_trainer.metrics import Accuracy
from ratoon_trainer.proposal import Proposal


class Cost(BaseModel):
    cpu_s: float = 0.0
    wall_s: float = 0.0
    # The part of `cpu_s` that went on conversion to TFLite.
    export_cpu_s: float = 0.0
    flops: float = 0.0


class Step(BaseModel):
    increment: int
    photos: int
    accuracy: Accuracy | None = None
    update: Cost
    # The deep run that `auto` had follow the update, if any.
    deep: Cost
    deep_reason: str | None
    scoring_cpu_s: float
    artifact: str
    artifact_bytes: int
    parameters: int
    # What a device downloads: a patch for the strategies of our own, and the whole file, as in the paper, for its.
    download_bytes: int
    peak_memory_bytes: int
    # For each evaluation photo, the best answer, and whether it was right; or its count.
    answered: list[int] = []
    right: list[bool] = []
    estimates: list[float] = []
    parts: dict[str, str]
    last_deep: Proposal | None

    @property
    def top1(self) -> float:
        return sum(self.right) / len(self.right)

    def total(self, figure: str) -> float:
        return float(getattr(self.update, figure) + getattr(self.deep, figure))
