"""The decision on one arm, once it has been cross-checked."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from dayflip.analysis import crosschecks, harm, wording
from dayflip.analysis.estimates import Estimate, NotReady
from dayflip.analysis.harm import Harm, Window
from dayflip.analysis.health import has_gaps
from dayflip.analysis.readings import Claim, Reading, shared
from dayflip.analysis.results import Action, Dependency
from dayflip.stats.arrays import present_mean

Guardrail = Literal["passed", "failed", "undecided"]

STRICTER = 20
"""How many times less often a decision may err if it came of a contradicted carry-over."""
LARGE_SHARE = 0.25
"""A verdict waits for markets that have begun and hold this share of the volume between them."""


@dataclass(frozen=True)
class Finding:
    """`keep_going` stands for every case in which nothing is decided."""

    action: Action
    clause: str
    """What the arm does, or why that is not known."""
    reading: Reading
    reward: Estimate | NotReady
    """The figure that was used."""
    depends_on: list[Dependency] = field(default_factory=list)


class Rail(NamedTuple):
    """A guardrail's state, and the harm behind it if there is any."""

    state: Guardrail
    safe: Claim
    harm: Harm | None
    gaps: bool
    zero: bool
    """The metric was 0 throughout, so its margin is 0 too."""


class Judge:
    """`planned` has the days that the verdict rests on, and `whole` all days so far.

    Both take the stated carry-over at its word. `end` is the last planned date.
    """

    def __init__(self, planned: Reading, whole: Reading, end: int | None) -> None:
        self.planned, self.whole, self.end, self.setup = planned, whole, end, planned.setup
        self._doubts: dict[bool, list[crosschecks.Doubt]] = {}

    @cached_property
    def rails(self) -> dict[str, Rail]:
        """Shipping needs every guardrail to pass, so passes need no correction for their number.

        Any one failure stops it, so failures share the error rate: among guardrails, and then
        between all markets together and each alone.
        """
        metrics, reading = self.setup.metrics, self.planned
        guarded = {index: metric.margin for index, metric in enumerate(metrics) if metric.margin}
        rails = {}
        for index, margin in guarded.items():
            safe, harmed = Claim("better", -margin, index), Claim("worse", -margin, index)
            level = shared(reading.level, len(guarded) * (1 + self._several_markets))
            found = [*harm.in_total(harmed, self._windows, level)]
            if self._several_markets:
                found += harm.by_market(harmed, self._windows, level)
            worst = max(found, key=lambda one: one.proven, default=None)
            gaps = has_gaps(reading.measure(index), reading.estimate())
            state: Guardrail = "undecided"
            if worst and worst.proven:
                state = "failed"
            elif not worst and reading.shows(safe) and not gaps:
                state = "passed"
            zero = not np.nansum(np.abs(reading.measures.panel.means(metrics[index].top)))
            rails[metrics[index].id] = Rail(state, safe, worst, gaps, zero)
        return rails

    @cached_property
    def finding(self) -> Finding:
        planned, lasting = self.planned, replace(self.planned, lasting=True)
        if self.setup.aa:
            return self._aa_test()
        if self.setup.carryover_minutes is None:
            found = self._checked(lasting)
            if found.action != "keep_going":
                return found
            conditional = self._checked(planned)
            if conditional.action == "keep_going":
                return replace(found, depends_on=found.depends_on or conditional.depends_on)
            unstated = wording.unstated_carryover(conditional.action, planned)
            return replace(found, depends_on=[unstated, *found.depends_on])
        if contradiction := crosschecks.contradicted_carryover(planned):
            found = self._checked(lasting)
            if found.action != "keep_going" and self._may_be_selected(lasting):
                found = replace(found, action="keep_going", clause=wording.seeming(found.clause))
            return replace(found, depends_on=[contradiction, *found.depends_on])
        return self._checked(planned)

    @cached_property
    def harmed_markets(self) -> list[str]:
        """Those whose reward is clearly worse. They are named, and do not stop a ship."""
        if not self._several_markets or self.setup.aa:
            return []
        reading = replace(self.whole, lasting=self.finding.reading.lasting)
        found = harm.by_market(Claim("worse"), [Window(reading, "fixed")], reading.level)
        return [one.market for one in found if one.market]

    @cached_property
    def left_out(self) -> list[int]:
        """The markets that the verdict would cover if they had enough days."""
        reward, panel = self.finding.reward, self.finding.reading.measures.panel
        if not self._several_markets or isinstance(reward, NotReady):
            return []
        return [*set(range(len(panel.spans))) - set(panel.market[reward.rows].tolist())]

    @property
    def _several_markets(self) -> bool:
        return self.planned.market is None and len(self.setup.markets) > 1

    @cached_property
    def _windows(self) -> list[Window]:
        return harm.windows(self.planned, self.whole, self.end)

    def _may_be_selected(self, lasting: Reading) -> bool:
        """The test of the carry-over fires when `lasting` is extreme, if only by chance.

        So a decision that only `lasting` supports needs a stricter interval. Otherwise half as many
        useless policies again would get a verdict.
        """
        action, claims, _ = self._unchecked(lasting)
        if not claims or action == self._unchecked(self.planned)[0]:
            return False
        return not lasting.shows(claims[0], shared(lasting.level, STRICTER))

    def _aa_test(self) -> Finding:
        """A difference in either direction counts against the test, as `do_not_ship`."""
        reading = self.planned
        differ = reading.shows(Claim("better")) or reading.shows(Claim("worse"))
        action: Action = "do_not_ship" if differ else "keep_going"
        return Finding(action, wording.labels(reading, differ), reading, reading.estimate())

    def _checked(self, reading: Reading) -> Finding:
        """The reading's decision if it survives, and otherwise what it depends on."""
        reward = reading.estimate()
        later = [
            window._replace(reading=replace(window.reading, lasting=reading.lasting))
            for window in self._windows[1:]
        ]
        soured = max(
            harm.in_total(Claim("worse"), later, reading.level),
            key=lambda one: one.proven,
            default=None,
        )
        action, claims, clause = self._unchecked(reading)
        if action != "do_not_ship" and soured and soured.proven:
            used = replace(soured.window.reading, fixed=soured.window.kind != "growing")
            return Finding("do_not_ship", wording.soured(soured), used, soured.estimate)
        doubts = self._doubts_of(deciding=bool(claims)) if claims or action == "keep_going" else []
        undoing = [doubt for doubt in doubts if doubt.undoes(reading, claims)]
        if reading.lasting and claims and claims[0].metric is None:
            longer = crosschecks.longer_carryovers(reading)
            undoing += islice((doubt for doubt in longer if doubt.undoes(reading, claims)), 1)
        depends_on = [
            wording.second_reading(doubt.dependency, doubt.reread(reading), claims)
            for doubt in undoing
        ]
        if claims and claims[0].metric is None and isinstance(reward, Estimate):
            depends_on += self._markets(reading, reward, claims[0])
        if action == "ship":
            depends_on += [wording.recent_harm(soured)] if soured else []
            depends_on += (
                wording.open_guardrail(name, rail.harm, gaps=rail.gaps, zero=rail.zero)
                for name, rail in self.rails.items()
                if rail.state == "undecided"
            )
        if action != "keep_going" and depends_on:
            return Finding("keep_going", wording.seeming(clause), reading, reward, depends_on)
        return Finding(action, clause, reading, reward, depends_on)

    def _unchecked(self, reading: Reading) -> tuple[Action, list[Claim], str]:
        """The action that the figures call for, the claims that it needs, and a clause on it."""
        failed = {name: rail for name, rail in self.rails.items() if rail.state == "failed"}
        if failed:
            harms = {name: rail.harm for name, rail in failed.items() if rail.harm}
            # A second reading is of the planned days in all markets, so it can check only that.
            claims = [
                rail.safe._replace(side="worse")
                for rail in failed.values()
                if rail.harm and rail.harm.window is self._windows[0] and not rail.harm.market
            ]
            checkable = claims if len(failed) == 1 else []
            return "do_not_ship", checkable, wording.failed_guardrails(reading, harms)
        action, claim = reading.on_reward
        passed = [rail.safe for rail in self.rails.values() if rail.state == "passed"]
        claims = [claim, *passed * (action == "ship")] if claim else []
        return action, claims, wording.on_reward(action, reading)

    def _doubts_of(self, *, deciding: bool) -> list[crosschecks.Doubt]:
        if deciding not in self._doubts:
            self._doubts[deciding] = crosschecks.doubts(self.planned, deciding=deciding)
        return self._doubts[deciding]

    def _markets(self, reading: Reading, reward: Estimate, claim: Claim) -> Iterator[Dependency]:
        """The estimate weighs markets by their days, but a launch runs in each on every day."""
        if not self._several_markets:
            return
        panel, setup = reading.measures.panel, self.setup
        means = np.abs(panel.means(setup.per or setup.reward))
        volume = np.array(
            [present_mean(means[s], 0, 0.0) * panel.live[s].any() for s in panel.spans]
        )
        days = np.bincount(panel.market[reward.rows], minlength=len(volume))
        if volume[days == 0].sum() > LARGE_SHARE * volume.sum():
            short = (days == 0) & (volume > 0)
        elif np.ptp(days[days > 0]) and not harm.leans_at_launch(claim, reading):
            short = (days > 0) & (days < days.max())
        else:
            return
        largest_first = sorted(np.flatnonzero(short).tolist(), key=lambda market: -volume[market])
        names = [setup.markets[market].id for market in largest_first]
        yield wording.short_markets(names, volume[short].sum() / volume.sum())
