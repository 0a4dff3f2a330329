"""The calls that ask for arms. `assign` is made for a dispatcher that cannot wait."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

from cachetools import LRUCache

from dayflip.client.calls import MOST_KEPT, BaseCalls, clock_of, given, path_of
from dayflip.client.kept_settings import KeptSettings
from dayflip.client.known import Known, Outlook, TodaysArm, fallback
from dayflip.client.sending import OUTAGES, WAITING_SHARE, Aside, Patience, Steps, parsed, send
from dayflip.design.instants import When, day_of, instant_of, read_moment
from dayflip.errors import DayflipError, InvalidError
from dayflip.experiments import records
from dayflip.experiments.assignments import Assignment, Schedule
from dayflip.fields import MINUTES_A_DAY, minutes_of

State = Mapping[str, float | None]

GRACE_SECONDS = 0.25
"""How long a caller that knows its arm waits for a service that was quick the last time."""
REFRESH_SECONDS = 60
"""How often the coming periods are fetched again, so that those voided by a stop are let go."""

log = logging.getLogger("dayflip.client")


class _Question(NamedTuple):
    experiment: str
    market: str | None
    when: date | None
    """A day, an instant, or None for now."""

    @property
    def place(self) -> tuple[str, str | None]:
        return self.experiment, self.market

    @property
    def key(self) -> tuple[str, str | None, date | Literal["at"] | None]:
        """Instants share an entry, so that a caller who passes each order's time hits it."""
        return *self.place, "at" if isinstance(self.when, datetime) else self.when

    def moment(self) -> date | float:
        """The day, or seconds since 1970."""
        return (
            self.when.timestamp() if isinstance(self.when, datetime) else self.when or time.time()
        )


@dataclass
class AssignCalls(BaseCalls):
    fallback: bool
    assign_timeout: float
    cache_seconds: float
    days_ahead: int
    _known: LRUCache[tuple[object, ...], Known] = field(init=False)
    _outlooks: LRUCache[tuple[object, ...], Outlook] = field(init=False)
    _settings: KeptSettings = field(init=False)
    _baselines: LRUCache[str, str] = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._known, self._outlooks = LRUCache(MOST_KEPT), LRUCache(MOST_KEPT)
        self._baselines = LRUCache(MOST_KEPT)
        self._settings = KeptSettings(self.url, self.cache_seconds if self.fallback else None)
        self._slow, self._waited_at = False, time.monotonic()

    def assign(
        self,
        experiment: str,
        day: When | None = None,
        state: State | None = None,
        market: str | None = None,
        *,
        at: When | None = None,
    ) -> Steps[TodaysArm]:
        """The arm to run now, on `day`, or at the instant `at`.

        Out of reach of the service, it is the arm that the client knows, or else the baseline.
        """
        moment = _moment(day, at)
        try:
            when = yield from self._when(experiment, market, moment, as_day=day is not None)
        except OUTAGES as error:
            if not (self.fallback and isinstance(moment, datetime)):
                raise
            return self._without_clock(_Question(experiment, market, moment.date()), error)
        question = _Question(experiment, market, when)
        with self._lock:
            known = self._recall(question)
            if known and known.refused:
                known = None
            if known and time.monotonic() < known.recheck_at:
                return known.arm
            if known and self.fallback:
                # One caller asks again, and the rest go on with what is known.
                known.recheck_at = time.monotonic() + self.assign_timeout + self.cache_seconds
        if known and self.fallback:
            arm = yield from self._recheck(question, state, known)
            if arm:
                return arm
        return (yield from self._ask(question, state, tries=1 + min(self.retries, 1)))

    def assign_all(
        self,
        experiment: str,
        day: When | None = None,
        states: Mapping[str, State] | None = None,
        *,
        at: When | None = None,
    ) -> Steps[dict[str, Assignment]]:
        """Every market's arm, by market. It has no cache and no fallback."""
        when = yield from self._when(experiment, None, _moment(day, at), as_day=day is not None)
        body, path = _asking(when) | {"states": states or {}}, path_of(experiment, "assign")
        reply = yield from self._call(records.Assignments, "POST", path, json=body)
        return {answer.market: answer for answer in reply.assignments}

    def schedule(
        self, experiment: str, first: When, last: When | None = None, market: str | None = None
    ) -> Steps[Schedule]:
        """Draw the days from `first` to `last`, both included, and give their periods."""
        body = {
            "from": (yield from self._day(experiment, first, market)),
            "to": (yield from self._day(experiment, first if last is None else last, market)),
            "market": market,
        }
        return (yield from self._call(Schedule, "POST", path_of(experiment, "schedule"), json=body))

    def _when(
        self, experiment: str, market: str | None, moment: date | None, *, as_day: bool
    ) -> Steps[date | None]:
        """A day, an instant with its zone, or None for now."""
        if not isinstance(moment, datetime) or (moment.tzinfo and not (as_day and day_of(moment))):
            return moment
        # What is left has no zone, or is a midnight that may stand for its date.
        info = yield from self._settings.of(experiment, self._patience(1))
        daily = info.period != "auto" and minutes_of(info.period) >= MINUTES_A_DAY
        return (daily and as_day and day_of(moment)) or instant_of(moment, clock_of(info, market))

    def _without_clock(self, question: _Question, error: DayflipError) -> TodaysArm:
        """Until the market's clock is known, a time with no zone settles only its date."""
        with self._lock:
            known = self._recall(question)
        if known and time.monotonic() < known.recheck_at:
            return known.arm
        return self._in_outage(question, error)

    def _recall(self, question: _Question) -> Known | None:
        """The arm known for the question, taken from the coming periods if need be."""
        known, moment = self._known.get(question.key), question.moment()
        if isinstance(moment, date):
            return known
        # The service's clock decides what is now, so its answer holds even if ours is behind.
        if known and not ((known.starts <= moment or not question.when) and moment < known.ends):
            known = None
        if not known or known.arm.source == "fallback":
            outlook = self._outlooks.get(question.place)
            if ahead := outlook and outlook.known_at(moment):
                known = self._known[question.key] = ahead
        return known

    def _recheck(
        self, question: _Question, state: State | None, known: Known
    ) -> Steps[TodaysArm | None]:
        """Ask again in the background, and wait only briefly. None if the answer is an error."""
        answers: list[TodaysArm] = []

        def ask() -> Steps[None]:
            try:
                answers.append((yield from self._ask(question, state, tries=1)))
            except DayflipError:
                known.refused = True
            finally:
                self._slow = time.monotonic() - began > GRACE_SECONDS
                known.recheck_at = time.monotonic() + self.cache_seconds

        began = time.monotonic()
        wait = WAITING_SHARE * (began - self._waited_at) + (0 if self._slow else GRACE_SECONDS)
        if not (yield Aside(ask(), min(wait, self.assign_timeout))):
            self._slow = True
        self._waited_at = time.monotonic()
        return answers[0] if answers else None if known.refused else known.arm

    def _ask(self, question: _Question, state: State | None, tries: int) -> Steps[TodaysArm]:
        body = {"experiment": question.experiment, "market": question.market, "state": state}
        options = {"json": body | _asking(question.when)}
        try:
            reply = yield from send(self.url, "POST", "/assign", self._patience(tries), options)
            arm = parsed(TodaysArm, reply)
        except OUTAGES as error:
            if not self.fallback:
                raise
            return self._in_outage(question, error)
        if self._learn(question, arm, float(reply.headers.get(records.DAY_ENDS, 0))):
            yield Aside(self._look_ahead(question, arm), 0)
        return arm

    def _patience(self, tries: int) -> Patience:
        if self.fallback:
            return Patience(self.assign_timeout, tries - 1, max_pause=0.1)
        return Patience(self.timeout, self.retries)

    def _in_outage(self, question: _Question, error: DayflipError) -> TodaysArm:
        with self._lock:
            # Read again: another caller may have had an answer in the meantime.
            known = self._known[question.key] = self._recall(question) or fallback(
                *question.place,
                self._baselines.get(question.experiment, "control"),
                question.moment(),
                self._outlooks.get(question.place),
            )
            known.recheck_at, known.refused = time.monotonic() + self.cache_seconds, False
        arm = known.arm
        log.warning("Running %s in %r (%s): %s", arm.arm, arm.experiment, arm.source, error.detail)
        return arm

    def _learn(self, question: _Question, arm: TodaysArm, day_ends: float) -> bool:
        """Keep an answer. True if it is time to fetch the periods that follow it."""
        now, moment = time.monotonic(), question.moment()
        known = Known(
            arm.model_copy(update={"source": "cache"}), recheck_at=now + self.cache_seconds
        )
        with self._lock:
            self._known[question.key] = known
            if baseline := next(iter(arm.probabilities), None if arm.action else arm.arm):
                self._baselines[question.experiment] = baseline
            if isinstance(moment, date) or not (arm.starts_at and arm.ends_at):
                return False
            known.starts = arm.starts_at.timestamp()
            known.ends = min(arm.ends_at.timestamp(), day_ends)
            if question.when and not known.starts <= time.time() < known.ends:
                return False
            outlook = self._outlooks.setdefault(question.place, Outlook(arm, day_ends))
            outlook.last, outlook.day_ends = arm, day_ends
            outlook.expect(outlook.coming)
            # A daily experiment draws each day by what the ones before showed, so it must wait.
            wanted = arm.phase == "fixed" and self.fallback and self.days_ahead
            if not wanted or now < outlook.refresh_at:
                return False
            outlook.refresh_at = now + REFRESH_SECONDS
            return True

    def _look_ahead(self, question: _Question, arm: TodaysArm) -> Steps[None]:
        with suppress(DayflipError):
            last = arm.day + timedelta(self.days_ahead)
            schedule = yield from self.schedule(question.experiment, arm.day, last, arm.market)
            with self._lock:
                if outlook := self._outlooks.get(question.place):
                    outlook.expect(schedule.periods)

    def _forget(self, experiment: str) -> None:
        self._settings.forget(experiment)
        with self._lock:
            for kept in (self._known, self._outlooks):
                for key in [key for key in kept if key[0] == experiment]:
                    del kept[key]

    def _doubt(self, experiment: str) -> None:
        """After a change that may void periods ahead: keep only the current ones, to check."""
        self._settings.forget(experiment)
        with self._lock:
            for key, known in self._known.items():
                if key[0] == experiment:
                    known.recheck_at = -math.inf
            for place, outlook in self._outlooks.items():
                if place[0] == experiment:
                    outlook.coming, outlook.refresh_at = [], -math.inf


def _moment(day: When | None, at: When | None) -> date | None:
    if day is not None and at is not None:
        raise InvalidError("Give `day` or `at`, not both.", "at")
    when = at if day is None else day
    return None if when is None else read_moment(when)


def _asking(when: date | None) -> dict[str, date]:
    return given(**{"at" if isinstance(when, datetime) else "day": when})
