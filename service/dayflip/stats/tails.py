"""Whether a market has freak days, such as closures and storms, and how far to discount them.

Two accounts of a set of values compete: normal noise, and Student's t, which is normal noise with
a variance of its own for each value (Lange, Little and Taylor, 1989).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import special

from dayflip.stats.arrays import Floats, median

FREEDOM = 3
"""Of the t distribution: the heaviest tails that still have a variance."""
ROUNDS = 6
"""Of the reweighting that fits the t distribution's centre and scale."""
FEWEST = 12
"""Fewer values cannot tell a freak from the rest."""
RELUCTANCE = 1.0
"""Taken off the evidence before any value is discounted, since that adds error to normal noise."""
_LOG_CONSTANT = float(
    special.gammaln((FREEDOM + 1) / 2) - special.gammaln(FREEDOM / 2) - np.log(FREEDOM / 2) / 2
)
"""Of the t density, less that of the normal."""


class Tails(NamedTuple):
    evidence: float
    """The log likelihood ratio of heavy tails to normal ones."""
    trust: Floats
    """How much each value counts if the tails are heavy, with mean 1."""

    @classmethod
    def of(cls, values: Floats, precision: Floats) -> Self:
        """`precision` is what was expected of each value, up to a common factor.

        >>> days = np.r_[np.linspace(-1, 1, 13), 9]
        >>> tails = Tails.of(days, np.ones(14))
        >>> round(belief(tails.evidence), 2), tails.trust[[6, -1]].round(2).tolist()
        (1.0, [1.33, 0.02])
        """
        squares = precision * np.square(values - median(values))
        variance = float(median(squares, 0.0)[0] / special.chdtri(1, 0.5))
        # Rare events leave most values on the median, and are the signal rather than its noise.
        if len(values) < FEWEST or not variance:
            return cls(0.0, np.ones(len(values)))
        for _ in range(ROUNDS):
            trust = 1 / (FREEDOM + squares / variance)
            weight = trust * precision
            squares = precision * np.square(values - weight @ values / weight.sum())
            variance = trust @ squares / trust.sum()
        normal = precision @ np.square(values - precision @ values / precision.sum()) / len(values)
        misfit = (FREEDOM + 1) * np.log1p(squares / variance / FREEDOM).mean() - 1
        gain = _LOG_CONSTANT + (np.log(normal / variance) - misfit) / 2
        return cls(float(len(values) * gain), trust / trust.mean())

    def weights(self, earlier_evidence: float) -> Floats:
        """`trust`, as far as these values and earlier ones together speak for heavy tails."""
        evidence = self.evidence + earlier_evidence - RELUCTANCE
        return np.asarray(1 + belief(evidence) * (self.trust - 1))


def belief(evidence: float) -> float:
    """The probability that the tails are heavy, from even odds."""
    return float(special.expit(evidence))
