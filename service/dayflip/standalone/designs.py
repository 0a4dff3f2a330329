"""Whether the arms in the data could have come from the design that was declared.

Each objection is a pattern that the design gives in under one schedule in a thousand, and most in
far fewer, so a genuine schedule is almost never refused. A short test may fit several designs.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from dayflip.errors import InvalidError, listed
from dayflip.fields import duration_of
from dayflip.standalone.options import Design
from dayflip.standalone.patterns import Patterns, drawn_apart
from dayflip.standalone.periods import Schedule
from dayflip.tables.arms import NO_ARM

IMPLAUSIBLE = 1e-6
"""For a pattern that is looked for in many places, or whose chance is only approximated."""
UNLIKELY = 1e-3
"""For one whose chance is known exactly, and for naming strata as the likely design."""
SUGGESTIVE = 0.01
"""Evidence enough to believe a user who says that there were strata."""
ODD_PERIODS = 2
"""Balanced arms may be this far apart: an odd total, and a first or last period with no rows."""
ODD_STRATA = 4
"""Strata that we cannot see, such as rush hours, may leave the arms this many periods apart."""


def check_design(schedule: Schedule, design: Design, names: list[str]) -> None:
    """Refuse a design that the arms contradict, and name the one that they fit."""
    judge = _Judge(schedule, names)
    multiple, chance = judge.apart.common_multiple()
    if multiple > 1 and (chance < UNLIKELY or (design == "alternating" and chance < 1)):
        longer = duration_of(multiple * schedule.period_minutes)
        raise InvalidError(
            f"The arm changes only at multiples of {longer}, which periods of"
            f" {duration_of(schedule.period_minutes)} would hardly give. The likely `period` is"
            f" {longer}.",
            "period",
        )
    if not (objection := judge.objection(design)):
        return
    advice = (
        f"The likely design is {likely}: if that is how the test was run, set `design` to it."
        if (likely := judge.likely())
        else "They fit none of the designs, so check `period`, and `timezone` if the clocks"
        " changed. If the rows from before or after the test carry an arm, set `start` or `end`."
    )
    raise InvalidError(f"The arms do not fit the design {design}: {objection}. {advice}", "design")


class _Judge:
    def __init__(self, schedule: Schedule, names: list[str]) -> None:
        markets, arms = range(len(schedule.markets)), len(names)
        self.names, self.all = names, Patterns(schedule, markets, arms)
        # Markets that share a draw would count one piece of luck many times over.
        apart = drawn_apart(schedule, arms)
        self.apart = self.all if len(apart) == len(markets) else Patterns(schedule, apart, arms)

    def objection(self, design: Design) -> str | None:
        if design != "alternating":
            return next(self._not_random(design), None) or next(self._unlike(design), None)
        if self.all.alternates:
            return None
        return self._stays() if self.all.kept.any() else "they do not take turns in one order"

    def likely(self) -> Design | None:
        designs: list[Design] = ["alternating", "stratified", "balanced", "independent"]
        # Balance over the whole test makes any strata look somewhat even.
        if self.apart.evenest[0] > UNLIKELY * self.apart.chance_so_even(self.apart.market):
            designs.remove("stratified")
        return next((design for design in designs if not self.objection(design)), None)

    def _not_random(self, design: Design) -> Iterator[str]:
        """What no random design gives."""
        apart = self.apart
        repeats, boundaries = int(apart.kept.sum()), len(apart.kept)
        # A stratum that holds each arm once always switches inside, so only its edges are free.
        # Equal counts make taking turns about four times as likely, in a test short enough to tell.
        free = {"stratified": boundaries // apart.arms, "balanced": boundaries - 2}.get(
            design, boundaries
        )
        if (
            apart.alternates
            and special.bdtr(repeats, max(free, repeats), 1 / apart.arms) < UNLIKELY
        ):
            yield f"they take turns, and {self._stays()}"
        for edge in ("opens", "closes"):
            if apart.chance_of_such_runs(at_end=edge == "closes") < UNLIKELY / 10:
                yield f"the test {edge} with a longer run of one arm than chance allows"
        chance = apart.chance_of_repeat
        too_many = repeats and special.bdtrc(repeats - 1, boundaries, chance) < IMPLAUSIBLE
        too_few = special.bdtr(repeats, boundaries, chance) < IMPLAUSIBLE
        if too_many or (too_few and not self._has_strata()):
            yield f"{self._stays()}, where chance gives {chance:.0%}"
        for name, strata in apart.calendar().items():
            if apart.chance_so_uneven(strata) < IMPLAUSIBLE:
                yield f"which arm runs depends on {name}"

    def _unlike(self, design: Design) -> Iterator[str]:
        """What sets the random designs apart from each other."""
        apart = self.apart
        if design == "independent":
            by_market = apart.chance_so_even(apart.market), "market"
            chance, where = min(apart.evenest, by_market)
            if chance < IMPLAUSIBLE:
                yield f"they are more even within each {where} than chance allows"
        if design == "balanced" and not self.all.balanced(ODD_PERIODS):
            yield f"they have unequal numbers of periods ({self._counts()})"
        if design == "stratified" and not (
            self.all.balanced(ODD_STRATA) or self.all.evenest[0] < SUGGESTIVE or self._has_strata()
        ):
            yield (
                "they are not even within dates, weekdays, times of day or blocks of periods, nor"
                f" over the whole test ({self._counts()})"
            )

    def _has_strata(self) -> bool:
        return any(self.all.even(strata, 1) for _, strata in self.all.strata)

    def _stays(self) -> str:
        kept = self.all.kept
        return f"the arm stays the same at {kept.sum():,} of {len(kept):,} boundaries"

    def _counts(self) -> str:
        counts = np.bincount(self.all.action[self.all.action != NO_ARM], minlength=len(self.names))
        return listed([f"{name} {count:,}" for name, count in zip(self.names, counts, strict=True)])
