"""A task supplies the loss and the head. Strategies and the exporter never ask which task they serve."""

from typing import TYPE_CHECKING, Protocol

import numpy as np
import scipy.optimize
import scipy.special
from numpy.typing import NDArray

from ratoon_trainer import lda
from ratoon_trainer.candidate import Floats, Head
from ratoon_trainer.lda import Statistics

if TYPE_CHECKING:
    from torch import Tensor

# An int8 head resolves logits this far below a photo's best: probabilities down to six in a million.
TAIL = 12.0
# Room above the highest logit seen, for photos that are clearer than any of those.
HEADROOM = 0.15


class Task(Protocol):
    def loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor": ...

    def solve(self, statistics: Statistics, features: Floats, targets: NDArray[np.int64]) -> tuple[Floats, Floats]:
        """Weight and bias in closed form. The features and targets given only set their scale."""

    def head(self, weight: Floats, bias: Floats, features: Floats, trained: NDArray[np.bool_]) -> Head:
        """Ready for export, from typical features and a mask of the outputs that have training photos."""


class Classify:
    def loss(self, outputs: "Tensor", targets: "Tensor") -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(outputs, targets)

    def solve(self, statistics: Statistics, features: Floats, targets: NDArray[np.int64]) -> tuple[Floats, Floats]:
        weight, bias = lda.solve(statistics)
        present = statistics.counts > 0
        usable = present[targets]
        logits = features[usable] @ weight[present].T + bias[present]
        scale = _sharpness(logits, np.cumsum(present)[targets[usable]] - 1)
        return weight * scale, bias * scale

    def head(self, weight: Floats, bias: Floats, features: Floats, trained: NDArray[np.bool_]) -> Head:
        logits = features @ weight[trained].T + bias[trained]
        best = logits.max(axis=1)
        low = best.min() - TAIL if not trained.all() else max(logits.min(), best.min() - TAIL)
        room = HEADROOM * (best.max() - low)
        low = max(low - room, best.min() - TAIL)
        # A class that lost all its photos keeps its index, and is never the answer.
        weight, bias = np.where(trained[:, None], weight, 0.0), np.where(trained, bias, low - TAIL)
        return Head(weight.astype(np.float32), bias.astype(np.float32), np.array([low, best.max() + room]))


def _sharpness(logits: Floats, targets: NDArray[np.int64]) -> float:
    """The factor that turns logits into honest probabilities.

    As in Platt scaling, n photos justify a confidence of (n + 1) / (n + 2) and no more, even if all are right.
    """
    unit = 1 / (logits.std(axis=1).mean() + 1e-12)
    doubt = 1 / (len(targets) + 2)
    truth = (1 - doubt) * logits[np.arange(len(targets)), targets] + doubt * logits.mean(axis=1)

    def loss(log_scale: float) -> float:
        scale = unit * np.exp(log_scale)
        return float(np.mean(scipy.special.logsumexp(scale * logits, axis=1) - scale * truth))

    return float(unit * np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-2, 5), method="bounded").x))


TASKS: dict[str, Task] = {"classify": Classify()}
