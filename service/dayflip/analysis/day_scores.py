"""The estimator for periods of whole days: the daily outcome model, run over every market."""

from functools import cached_property

import numpy as np

from dayflip.analysis.panel import Panel
from dayflip.analysis.scores import Detail, Scored, Scores, part_means
from dayflip.fields import MINUTES_A_DAY
from dayflip.stats.arrays import Floats, Ints, present_mean
from dayflip.stats.calendar import WEEK
from dayflip.stats.gaussian import Variances
from dayflip.stats.history import freak_evidence
from dayflip.stats.outcome import CONTEXT, Question, predict
from dayflip.stats.shocks import other_markets_shock
from dayflip.stats.terms import Terms, day_terms

FITTED_FOR_REWARD, FITTED_FOR_METRIC = 8, 2
"""The largest markets get variances of their own, and lend the others their geometric mean:
fitting costs twenty times what predicting does."""


class DayScorer:
    """A step within the stated carry-over of the day's start still feels the day before.

    So the day is split there, and its opening steps are scored with one more day of lag than the
    rest. A short carry-over at a quiet hour therefore costs almost nothing.
    """

    def __init__(self, panel: Panel) -> None:
        self.panel, setup = panel, panel.setup
        opening = np.arange(panel.washout, setup.steps) * setup.step_length
        reach = ((setup.carryover_minutes or 0) - opening) / MINUTES_A_DAY
        self._step_lags = np.ceil(reach.round(9)).clip(0).astype(np.int64)
        self._lasting_lag = int(self._step_lags.min()) + 1
        design = panel.randomisation
        hidden = design.alternating and self._lasting_lag * setup.steps >= design.period_steps
        self.lasting_minutes = 0.0 if hidden else float(self._lasting_lag * MINUTES_A_DAY)
        self.beyond_minutes = np.array([self.lasting_minutes])
        self.since_minutes = np.arange(0.0, self.lasting_minutes + 1, MINUTES_A_DAY)

    def score(self, steps: Floats, size: Floats | None, *, detail: bool) -> Scored:
        steps = self.panel.filled(steps)
        outcome = self._usable(steps.mean(1))
        lags = np.unique(self._step_lags).tolist()
        parts = [((steps * (self._step_lags == lag)).mean(1), lag) for lag in lags]
        # The model is fitted to the first question, which must be the whole day.
        asked = [(outcome, lags[0])] + (parts if len(lags) > 1 else [])
        stated = slice(len(asked) - len(lags), len(asked))
        if detail:
            asked.append((outcome, self._lasting_lag))
        answers, residual, weight = self._predict(
            [Question(values, self._exposure(lag)) for values, lag in asked],
            FITTED_FOR_REWARD if detail else FITTED_FOR_METRIC,
        )
        scores = _scores(np.sum([answer[:, -1] for answer in answers[stated]], 0))
        if not detail:
            return Scored(scores, None, residual, weight, self._freak_evidence)
        lasting = _scores(answers[-1][:, -1])
        more = Detail(
            lasting,
            beyond=(lasting.headline - scores.headline)[None],
            since_switch=answers[-1][0] if self.lasting_minutes else scores.headline[None],
            by_part=scores.headline + self._departures(steps)[:, None] * self.panel.draws.surprise,
        )
        return Scored(scores, more, residual, weight, self._freak_evidence)

    def _predict(
        self, questions: list[Question], fitted_markets: int
    ) -> tuple[list[Floats], Floats, Floats]:
        """Each question's (left out or forward, lags, arms, days) scores; residuals; weights."""
        panel, outcome = self.panel, questions[0].outcome
        shape = panel.draws.arms, len(outcome)
        answers = [np.full((2, one.exposure.shape[1], *shape), np.nan) for one in questions]
        residual, weight = np.full(len(outcome), np.nan), np.ones(len(outcome))
        several = len(self._terms) > 1
        further = [("other experiment", shares.mean(1)) for shares in panel.overlaps.values()]
        if several and panel.randomisation.markets_independent:
            further.append(("other markets", self._other_markets_shock(outcome)))
        fitted: list[Variances] = []
        borrowed = None
        for rows, terms in sorted(
            self._terms.values(), key=lambda market: -np.nansum(np.abs(outcome[market[0]]))
        ):
            kept = np.flatnonzero(~np.isnan(outcome[rows]))
            if not panel.live[rows[kept]].any():
                continue
            if len(kept) < len(rows):
                rows, terms = rows[kept], terms.take(kept)
            for name, column in further:
                terms = terms.with_covariate(name, column[rows])
            own = [Question(one.outcome[rows], one.exposure[rows]) for one in questions]
            made = predict(terms, own, panel.draws.take(rows), borrowed)
            for into, answer in zip(answers, made.answers, strict=True):
                into[..., rows] = answer
            residual[rows] = made.residual
            # Other markets explain most of what makes a day unusual, so its weight would mislead.
            weight[rows] = 1.0 if several else made.weight
            fitted.append(made.variances)
            if len(fitted) == fitted_markets:
                borrowed = Variances(
                    *(np.exp(np.log(of).mean(0)) for of in zip(*fitted, strict=True))
                )
        return answers, residual, weight

    def _exposure(self, lag: int) -> Floats:
        """(days, lags, other arms). A day that was never assigned ran the baseline."""
        action = np.append(self.panel.draws.action, 0)
        before = np.column_stack([action[self.panel.earlier(days)] for days in range(lag + 1)])
        return np.eye(self.panel.draws.arms)[before, 1:]

    def _departures(self, steps: Floats) -> Floats:
        """(parts, days): each part less its day's mean, against the market's other days."""
        panel, parts = self.panel, part_means(steps)
        shape = np.nan_to_num(parts - steps.mean(1, keepdims=True))
        counted = ~np.isnan(parts[:, 0])
        group = WEEK * panel.market + panel.dates % WEEK
        # The same weekday is the best guide, once there are a few of it.
        group = np.where(np.bincount(group, counted)[group] > 3, group, WEEK * panel.market)
        totals = np.zeros((group.max(initial=0) + 1, parts.shape[1]))
        np.add.at(totals, group, shape)
        others = np.maximum(np.bincount(group, counted)[group] - 1, 1)
        return np.asarray((shape - (totals[group] - shape) / others[:, None]).T)

    @cached_property
    def _terms(self) -> dict[int, tuple[Ints, Terms]]:
        """For each market that has begun, the rows that the model may use, and their terms."""
        panel, found = self.panel, {}
        for market, span in enumerate(panel.spans):
            rows = span.start + np.flatnonzero(panel.observed[span] & ~panel.excluded[span])
            if panel.live[rows].any():
                rows = rows[max(int(np.argmax(panel.live[rows])) - CONTEXT, 0) :]
                found[market] = rows, self._terms_of(market, rows)
        return found

    def _terms_of(self, market: int, rows: Ints) -> Terms:
        panel, setup = self.panel, self.panel.setup
        live, values = panel.live[rows], panel.cleaned[rows]
        return day_terms(
            panel.dates[rows],
            self._reward[rows],
            values[:, setup.covariate_rows, setup.washout :],
            np.where(live[:, None], panel.first_states[rows], values[:, setup.state_rows, 0]),
            live,
            setup.country_of(market),
        )

    @cached_property
    def _reward(self) -> Floats:
        return self.panel.steps(self.panel.setup.reward)

    @cached_property
    def _freak_evidence(self) -> float:
        """From the reward's history as it was sent, since cleaning takes the worst days out."""
        panel = self.panel
        if len(panel.spans) > 1:
            return 0.0
        rows = np.flatnonzero(~panel.live & ~panel.excluded & ~panel.sparse)[-CONTEXT:]
        return freak_evidence(present_mean(panel.values[rows, 0], 1), panel.dates[rows])

    def _usable(self, outcome: Floats) -> Floats:
        """`outcome` on the days that a model may learn from, and NaN on the rest."""
        usable = np.full(len(outcome), np.nan)
        for rows, _ in self._terms.values():
            usable[rows] = outcome[rows]
        return usable

    def _other_markets_shock(self, outcome: Floats) -> Floats:
        panel = self.panel
        dates, column = np.unique(panel.dates, return_inverse=True)
        values, action = np.full((2, len(panel.spans), len(dates)), np.nan)
        values[panel.market, column] = outcome
        action[panel.market, column] = np.where(panel.live, panel.draws.action, np.nan)
        return np.asarray(other_markets_shock(values, action)[panel.market, column])


def _scores(answer: Floats) -> Scores:
    left_out, forward = answer
    return Scores(left_out, forward, trusting=left_out)
