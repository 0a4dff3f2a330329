"""What is on record about a day: its draw, and what was observed."""

from datetime import date
from typing import Literal, NamedTuple

import numpy as np

from dayflip.stats.arrays import Floats

Phase = Literal["burn_in", "adaptive", "fixed"]
"""`fixed` unless the period is one day: other periods always have equal shares."""
PARTLY = -1
"""As a day's `ran`: some steps ran another arm than was drawn, and no one arm ran all day."""


class Draw(NamedTuple):
    """A day's assignment, with all that its block fixed when it opened. It never changes."""

    actions: tuple[int, ...]
    """One for each of the day's periods; a single one if the day has one arm."""
    probabilities: tuple[float, ...]
    """Each arm's."""
    paired: bool
    """Drawn in a block that balances the arms."""
    sigma: tuple[float, ...] | None
    """Each arm's; None unless the probabilities were adapted."""
    values: Floats
    """Flat: each arm's value function, as level, centre and slope. Empty in the burn-in."""
    state: Floats
    """The first state sent with the day's first call, NaN where it was not."""

    @property
    def action(self) -> int:
        """That of the day's first period."""
        return self.actions[0]

    @property
    def probability(self) -> float:
        """That of the second arm."""
        return self.probabilities[1]


class Day(NamedTuple):
    """All that is on record about one day of one market."""

    market: str
    day: date
    draw: Draw | None
    """None for a day of history."""
    trajectory: Floats | None = None
    """None until it is observed."""
    ran: int | None = None
    """The action that the platform says it ran, if it said."""
    excluded: str | None = None
    """The reason for which an analyst left the day out."""
    revisions: int = 0
    cut_at: int | None = None
    """The first step that a stop kept from running as drawn; 0 if the whole day is void."""
    dropped: tuple[tuple[int, int], ...] = ()
    """Actions dropped since the draw, each with the step from which the baseline ran instead."""
    arrival: int | None = None
    """The experiment's version when the day was first observed: the order of a rebuild."""
    premature: bool = False
    """History that was sent before its date."""
    withdrawn_draw: Draw | None = None
    """Kept so that a day which is withdrawn and assigned again gets the same arms."""

    @property
    def blank(self) -> bool:
        """Neither assigned nor history, as a day is once it has been withdrawn."""
        return self.draw is None and self.trajectory is None


def arm_that_ran(arms: list[str], ran: int | None) -> str | None:
    """The name behind a day's `ran`, if one arm ran all day."""
    return None if ran is None or ran == PARTLY else arms[ran]


def first_state(sent: Floats, observed: Floats) -> Floats:
    """The state sent to /assign, which no arm can have touched, or else the trajectory's first."""
    return np.where(np.isnan(sent), observed, sent)
