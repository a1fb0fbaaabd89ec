"""Averaged GEM (Chaudhry et al., 2019): one constraint, on a draw from the whole memory."""

from ratoon_trainer.strategies.gem import Gem


class Agem(Gem):
    constraints = 1
