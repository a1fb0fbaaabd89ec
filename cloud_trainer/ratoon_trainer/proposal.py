"""Whether a deep run would pay: pure decisions from counts."""

from dataclasses import dataclass, field

GROWTH = 1.5
NEW_CLASS_SHARE = 0.2
# The teacher has to be this far ahead of the release on recent photos, of which there have to be this many.
TEACHER_LEAD = 0.1
MIN_RECENT, MAX_RECENT = 30, 200
# Photos that have to arrive before the teacher is asked. The number doubles each time, so that a teacher
# that is always ahead does not make every run a deep one.
PATIENCE = 100


@dataclass(frozen=True)
class Proposal:
    reason: str
    # The pool when a deep run was last needed for certain.
    photos: int
    classes: int
    # Only where it depends on the teacher: the pool then, recent photos, and the release's accuracy on them.
    asked_at: int = 0
    recent: list[str] = field(default_factory=list)
    accuracy: float = 0.0


def by_growth(last: Proposal | None, photos: int, classes: int, kinds: str = "classes") -> Proposal | None:
    if last is None:
        reason = "the backbone has not been adapted to this project yet"
    elif photos >= GROWTH * last.photos:
        reason = f"the training photos have grown from {last.photos} to {photos} since the last deep run"
    elif classes - last.classes >= NEW_CLASS_SHARE * last.classes:
        reason = f"the {kinds} have grown from {last.classes} to {classes} since the last deep run"
    else:
        return None
    return Proposal(reason, photos, classes)


def by_errors(last: Proposal, photos: int, recent: list[str], accuracy: float) -> Proposal | None:
    """A proposal that the teacher has yet to confirm. It cannot be far ahead of a release that seldom errs."""
    waited_enough = photos - last.photos >= max(PATIENCE, 2 * (last.asked_at - last.photos))
    if not waited_enough or len(recent) < MIN_RECENT or accuracy > 1 - TEACHER_LEAD:
        return None
    reason = f"the release gets {accuracy:.0%} of {len(recent)} recent photos right"
    return Proposal(reason, last.photos, last.classes, photos, recent, accuracy)


def by_teacher(proposal: Proposal, teacher_accuracy: float) -> tuple[bool, str]:
    ahead = teacher_accuracy - proposal.accuracy >= TEACHER_LEAD
    return ahead, f"{proposal.reason}, and the teacher {'' if ahead else 'only '}{teacher_accuracy:.0%}"
