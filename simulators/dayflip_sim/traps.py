"""Markets and policies that tempt a verdict into a confident wrong answer.

Each function builds one kind of fault at any size. benchmarks/verdict.py and the tests of the
verdict run on them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Any, Self

import numpy as np

from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
from dayflip.stats.arrays import Floats, Ints
from dayflip_sim.scenarios import START

HISTORY, PLANNED, STEPS = 56, 28, 24
DAILY_NOISE, HOURLY_NOISE = 0.025, 0.03
PEAK = 17

Random = np.random.Generator
Outcomes = Callable[[Ints], dict[str, Floats]]


@dataclass(frozen=True)
class Trial:
    """`outcomes` turns each step's arm into the columns, all (markets, days, steps)."""

    shape: tuple[int, ...]
    outcomes: Outcomes
    settings: dict[str, Any] = field(default_factory=dict)
    joins: int = 0
    """The day of the experiment on which the last market joins it."""
    start: date = START

    def with_settings(self, **settings: Any) -> Self:
        return replace(self, settings=self.settings | settings)

    def days(self, rng: Random) -> Iterator[LocalExperiment]:
        """Run the experiment, yielding it after each date."""
        markets, count, steps = self.shape
        names = [f"city {number}" for number in range(markets)]
        defaults = {"id": "trial", "steps": steps, "planned_days": PLANNED, "carryover": "0"}
        defaults |= {"markets": [{"id": name} for name in names], "seed": int(rng.integers(2**63))}
        config = Config.model_validate(defaults | self.settings)
        experiment = LocalExperiment(config)
        dates = [self.start + timedelta(index - HISTORY) for index in range(count)]
        arms = np.zeros(self.shape, dtype=np.int64)
        columns = self.outcomes(arms)
        for number, name in enumerate(names):
            past = [(dates[index], _day(columns, number, index)) for index in range(HISTORY)]
            experiment.add_history(past, name)
        for index, day in enumerate(dates[HISTORY:], HISTORY):
            running = names if index - HISTORY >= self.joins else names[:-1]
            for number, name in enumerate(running):
                experiment.schedule(day, day, name)
                draw = experiment.days[name, day].draw
                assert draw is not None
                arms[number, index] = experiment.rhythm.by_step(draw.actions)
            columns = self.outcomes(arms)
            for number, name in enumerate(running):
                experiment.observe(day, _day(columns, number, index), name)
            yield experiment

    def run(self, rng: Random) -> LocalExperiment:
        *_, experiment = self.days(rng)
        return experiment


def _day(columns: dict[str, Floats], market: int, index: int) -> dict[str, Floats]:
    return {name: values[market, index] for name, values in columns.items()}


def demand(rng: Random, days: int = PLANNED, sizes: tuple[float, ...] = (1,)) -> Floats:
    """Around 900 an hour times each market's size, with an evening peak and busier weekends."""
    shape = len(sizes), HISTORY + days, STEPS
    profile = 900 * (1 + 0.6 * np.cos(2 * np.pi * (np.arange(STEPS) - PEAK) / STEPS))
    weekend = (np.arange(shape[1]) - HISTORY + START.weekday()) % 7 >= 5
    level = 0.1 * weekend[:, None] + rng.normal(0, DAILY_NOISE, (*shape[:2], 1))
    noise = rng.normal(0, HOURLY_NOISE, shape)
    return np.asarray(np.array(sizes)[:, None, None] * profile * np.exp(level + noise))


def _since(reward: Floats, day: int) -> Floats:
    """(days, 1): 1 from that day of the experiment on, and 0 before."""
    return (np.arange(reward.shape[1]) >= HISTORY + day)[:, None].astype(float)


def lifted(reward: Floats, *lifts: float | Floats, **covariates: Floats) -> Trial:
    """No fault: each arm after the baseline lifts the reward by its share, at once."""

    def outcomes(arms: Ints) -> dict[str, Floats]:
        gain = sum(lift * (arms == arm) for arm, lift in enumerate(lifts, 1))
        return {"reward": reward * (1 + gain), **covariates}

    names = ["control", *("treatment" if len(lifts) == 1 else name for name in "ABCDE")]
    return Trial(
        reward.shape, outcomes, {"covariates": list(covariates), "arms": names[: len(lifts) + 1]}
    )


def borrowing(reward: Floats, now: float, later: float, lags: range = range(24, 25)) -> Trial:
    """Treatment adds `now` to its own step, and `later` spread over the steps `lags` after it."""

    def outcomes(arms: Ints) -> dict[str, Floats]:
        line = np.pad(arms.reshape(len(arms), -1), ((0, 0), (lags.stop, 0)))
        earlier = np.mean([line[:, lags.stop - lag : -lag] for lag in lags], 0)
        return {"reward": reward * (1 + now * arms + later * earlier.reshape(arms.shape))}

    return Trial(reward.shape, outcomes)


def through_covariate(rng: Random, on_requests: float, on_conversion: float) -> Trial:
    """`requests` is declared a covariate, though the policy moves it."""
    base = demand(rng)
    conversion = 0.8 * rng.lognormal(0, 0.005, (*base.shape[:2], 1))

    def outcomes(arms: Ints) -> dict[str, Floats]:
        requests = base * (1 + on_requests * arms)
        return {"reward": requests * conversion * (1 + on_conversion * arms), "requests": requests}

    return Trial(base.shape, outcomes, {"covariates": ["requests"]})


def crashing(rng: Random, lift: float, share: float, hours: int, *, any_arm: bool = False) -> Trial:
    """On a `share` of the days, the peak `hours` are sent as nulls if treatment runs in them.

    With `any_arm` it is the reporting that fails, whatever the arm and in history too.
    """
    reward = demand(rng)
    peak = np.isin(np.arange(STEPS), (PEAK - hours // 2 + np.arange(hours)) % STEPS)
    down = (rng.random((*reward.shape[:2], 1)) < share) & peak

    def outcomes(arms: Ints) -> dict[str, Floats]:
        lost = down & (any_arm | (arms > 0))
        return {"reward": np.where(lost, np.nan, reward * (1 + lift * arms))}

    return Trial(reward.shape, outcomes)


def souring(rng: Random, lift: float, later: float, days: int, turn: int = PLANNED) -> Trial:
    """The effect is `lift` until the day `turn`, and `later` for `days` more."""
    reward = demand(rng, turn + days)
    return lifted(reward, lift + (later - lift) * _since(reward, turn))


def guarded(rng: Random, reward: Floats, lift: float, harm: Floats | float) -> Trial:
    """The reward gains `lift`, while a completion rate with a margin of 5% loses `harm`."""
    completion = 0.8 * rng.lognormal(0, 0.01, (*reward.shape[:2], 1))

    def outcomes(arms: Ints) -> dict[str, Floats]:
        trips = reward * completion * (1 - harm * arms)
        return {"reward": reward * (1 + lift * arms), "requests": reward, "trips": trips}

    metric = {"id": "completion", "column": "trips", "per": "requests", "margin": 0.05}
    return Trial(reward.shape, outcomes, {"metrics": [metric]})


def breaking_later(rng: Random, harm: float, days: int) -> Trial:
    """The guardrail holds through the planned days, and is harmed for `days` more."""
    reward = demand(rng, PLANNED + days)
    return guarded(rng, reward, 0.06, harm * _since(reward, PLANNED))


def harming_one_city(rng: Random, harm: float) -> Trial:
    """The guardrail is harmed only in the smallest of three cities."""
    reward = demand(rng, sizes=(10, 4, 0.5))
    return guarded(rng, reward, 0.04, np.array([0, 0, harm])[:, None, None])


def joining_late(rng: Random, share: float, effect: float, days: int) -> Trial:
    """A market with a `share` of the volume and its own `effect` joins for the last `days`."""
    reward = demand(rng, sizes=(1, 1, 2 * share / (1 - share)))
    trial = lifted(reward, np.array([0.05, 0.05, effect])[:, None, None])
    return replace(trial, joins=PLANNED - days)


def shifting_mix(rng: Random, loss: float) -> Trial:
    """Treatment converts better in the 18 quiet hours and worse by `loss` in the 6 that matter."""
    busy = np.abs(np.arange(STEPS) - PEAK + 0.5) < 3
    requests = demand(rng) * np.where(busy, 1, 0.03)
    rate = 0.6 * rng.lognormal(0, 0.01, (*requests.shape[:2], 1))

    def outcomes(arms: Ints) -> dict[str, Floats]:
        converted = rate * (1 + arms * np.where(busy, -loss, loss))
        return {"reward": requests * converted, "requests": requests}

    return Trial(requests.shape, outcomes, {"per": "requests"})


def rare_events(rng: Random, a_day: float, lift: float) -> Trial:
    """So few events that their spread is hard to know. `lift` is also `min_effect`."""
    shape = 1, HISTORY + PLANNED, STEPS
    base, extra = (rng.poisson(a_day / STEPS * share, shape) * 1.0 for share in (1, lift))
    return Trial(shape, lambda arms: {"reward": base + arms * extra}, {"min_effect": lift})
