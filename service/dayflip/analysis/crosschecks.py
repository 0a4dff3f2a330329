"""Second readings of an experiment, each without one assumption that the data cast doubt on."""

from dayflip.design.setup import Setup

CARRYOVER_ALPHA, COVARIATE_ALPHA = 0.015, 0.02
"""How often chance alone casts doubt on each assumption, on the side that undoes a verdict."""


def withheld_share(setup: Setup) -> float:
    """The share of a good policy's ships that the cross-checks hold back, for a plan to allow for.

    >>> withheld_share(Setup(id="pricing", steps=24, carryover="0", covariates=["rain"]))
    0.035
    """
    stated, adjusted = setup.carryover_minutes is not None, bool(setup.covariates or setup.state)
    return CARRYOVER_ALPHA * stated + COVARIATE_ALPHA * adjusted
