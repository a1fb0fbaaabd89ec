"""How much a rate seen in few trials can be relied on."""

import math


def lower_bound(rate: float, trials: int, z: float) -> float:
    """Wilson's score bound, `z` standard errors down."""
    if not trials:
        return 0.0
    spread = z**2 / trials
    return (rate + spread / 2 - math.sqrt(spread * rate * (1 - rate) + spread**2 / 4)) / (1 + spread)
