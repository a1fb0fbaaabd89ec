"""How a deep run trains, by how far its teacher can be relied on."""

from dataclasses import dataclass, replace

# A teacher that gets this share of the labels right has more to teach than the labels have.
TRUSTED_TEACHER = 0.95
# From this many passes over the photos, a run has the time to learn from the labels, and would overfit them.
MANY_PASSES = 8


@dataclass(frozen=True)
class Recipe:
    distillation_weight: float = 4.0
    label_weight: float = 0.3
    # Stages up to this stride see edges and textures, and cost the most to train.
    frozen_stride: int = 8
    # Crops grow as the run goes on: up to this share of the run, this share of the export size.
    sides: tuple[tuple[float, float], ...] = ((0.4, 0.5), (0.7, 0.625), (1.0, 0.75))
    smallest_crop: float = 0.35
    turns: bool = False


def choose(teacher_accuracy: float, passes: float) -> Recipe:
    if teacher_accuracy >= TRUSTED_TEACHER:
        return Recipe()
    doubtful = Recipe(label_weight=1.5)
    if passes < MANY_PASSES:
        return doubtful
    # What a teacher misses, as with diseases, is small and a matter of texture, and a tight crop may cut it off.
    sides = ((0.4, 0.625), (0.7, 0.75), (1.0, 1.0))
    return replace(doubtful, distillation_weight=0.5, frozen_stride=0, sides=sides, smallest_crop=0.6, turns=True)
