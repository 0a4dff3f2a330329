"""Generated markets that strain an interval or break a rule, with both arms' days written out.

The coverage and health benchmarks and the tests of the statistics run on these.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import Any, Self

import numpy as np

from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
from dayflip.stats.arrays import Floats

START = date(2026, 3, 2)


@dataclass(frozen=True)
class World:
    """Each column is (markets, days, steps); `treated` holds those that treatment changes."""

    control: dict[str, Floats]
    treated: dict[str, Floats]
    history: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    carried: Floats | float = 0.0
    """Added to the steps of the reward on the day after a treated one."""
    lost: float = 0.0
    """The chance that a treated day is never reported."""

    @property
    def reward(self) -> Floats:
        return self.control["reward"]

    def with_rewards(self, control: Floats, treated: Floats) -> Self:
        return replace(
            self,
            control=self.control | {"reward": control},
            treated=self.treated | {"reward": treated},
        )

    def mean(self, column: str, action: int) -> float:
        """Over the experiment's days, had they all run `action`."""
        columns = self.control | self.treated if action else self.control
        return float(columns[column][:, self.history :].mean())

    @property
    def effect(self) -> float:
        return self.mean("reward", 1) - self.mean("reward", 0)

    def days(self, rng: np.random.Generator) -> Iterator[LocalExperiment]:
        """Run the experiment, yielding it after each date."""
        markets, count, steps = self.reward.shape
        names = [f"market {number}" for number in range(markets)]
        settings = {"id": "scenario", "steps": steps, "markets": [{"id": name} for name in names]}
        config = Config.model_validate(
            settings | {"seed": int(rng.integers(2**63))} | self.settings
        )
        experiment, arms = LocalExperiment(config), (self.control, self.control | self.treated)
        yesterday = [0] * markets
        for index in range(count):
            day = START + timedelta(index - self.history)
            for number, name in enumerate(names):
                action = experiment.assign(day, market=name).action if day >= START else 0
                columns = {key: values[number, index] for key, values in arms[action].items()}
                columns["reward"] = columns["reward"] + self.carried * yesterday[number]
                yesterday[number] = action
                if day < START:
                    experiment.add_history([(day, columns)], name)
                elif not (action and rng.random() < self.lost):
                    experiment.observe(day, columns, name)
            if day >= START:
                yield experiment

    def run(self, rng: np.random.Generator) -> LocalExperiment:
        *_, experiment = self.days(rng)
        return experiment


def ordinary(
    rng: np.random.Generator,
    days: int,
    history: int = 0,
    markets: int = 1,
    lift: float = 0.05,
    steps: int = 8,
) -> World:
    """Around 100 a step: a rush hour, busier weekends, rain, a drifting level and noise."""
    count = history + days
    rain = rng.exponential(1, (markets, count, 1)) * rng.uniform(0.5, 1.5, (markets, count, steps))
    weekend = (np.arange(count) - history + START.weekday()) % 7 >= 5
    drift = rng.normal(0, 0.015, (markets, count)).cumsum(1)
    level = 0.15 * weekend + drift + rng.normal(0, 0.04, (markets, count))
    profile = 100 + 40 * np.sin(np.linspace(0, 2 * np.pi, steps, endpoint=False))
    reward = profile * np.exp(level[..., None] - 0.08 * rain + rng.normal(0, 0.05, rain.shape))
    control, treated = {"reward": reward, "rain": rain}, {"reward": reward * (1 + lift)}
    return World(control, treated, history, {"covariates": ["rain"]})


def _elapsed(world: World) -> Floats:
    """(days, 1): 0 on the experiment's first day, rising to 1 on its last; negative before."""
    days = np.arange(world.reward.shape[1]) - world.history
    return np.asarray(days[:, None] / days[-1])


def _scaled(world: World, factor: Floats) -> World:
    return world.with_rewards(world.reward * factor, world.treated["reward"] * factor)


def _lifted(world: World, lift: Floats) -> World:
    return world.with_rewards(world.reward, world.reward * (1 + lift))


def _daily(world: World, rng: np.random.Generator, spread: float) -> Floats:
    return rng.lognormal(0, spread, (*world.reward.shape[:2], 1))


def _wettest_quarter(world: World) -> Floats:
    rain = world.control["rain"].mean(2, keepdims=True)
    return np.asarray(rain > np.quantile(rain[:, world.history :], 0.75), dtype=float)


def _storms(world: World, rng: np.random.Generator) -> World:
    """Markets of sizes 1 to 1,000, whose dates share a shock far above their own noise."""
    markets, count, _ = world.reward.shape
    shock = np.exp(0.15 * rng.standard_t(4, (count, 1)).clip(-8, 4))
    return _scaled(world, np.geomspace(1, 1000, markets)[:, None, None] * shock)


def _completion(world: World, rng: np.random.Generator) -> World:
    """Treatment brings more requests, and completes more of them."""
    luck = rng.normal(0, 0.03, (*world.reward.shape[:2], 1))

    def counts(demand: Floats, rate: float) -> dict[str, Floats]:
        requests = rng.poisson(demand)
        trips = rng.binomial(requests, (rate + luck - demand / demand.mean() / 10).clip(0, 1))
        return {"requests": requests.astype(float), "trips": trips.astype(float)}

    metrics = [{"id": "completion", "column": "trips", "per": "requests"}]
    return replace(
        world,
        control=world.control | counts(world.reward, 0.8),
        treated=world.treated | counts(world.treated["reward"], 0.83),
        settings=world.settings | {"metrics": metrics},
    )


def _noisy_treatment(world: World, rng: np.random.Generator) -> World:
    noise = rng.normal(0, 60, world.reward.shape)
    return world.with_rewards(world.reward, world.treated["reward"] + noise)


def _spike(world: World, rng: np.random.Generator) -> World:
    factor = np.ones((world.reward.shape[1], 1))
    factor[rng.integers(world.history, len(factor))] = 3
    return _scaled(world, factor)


Twist = Callable[[World, np.random.Generator], World]

STRAINS: dict[str, Twist] = {
    "ordinary": lambda world, _: world,
    "skewed": lambda world, rng: _scaled(world, _daily(world, rng, 0.8)),
    "trend": lambda world, _: _scaled(world, 2 ** _elapsed(world).clip(-1)),
    "level shift": lambda world, rng: _scaled(world, 1 + 0.5 * (_elapsed(world) > rng.random())),
    "unusual days": lambda world, _: _lifted(world, 0.2 * _wettest_quarter(world)),
    "unusual days, large": lambda world, _: _lifted(world, _wettest_quarter(world)),
    "fading": lambda world, _: _lifted(world, 0.15 * (1 - _elapsed(world))),
    "noisy treatment": _noisy_treatment,
    "storms": _storms,
    "ratio": _completion,
}
"""Markets in which the result must still be right."""

FAULTS: dict[str, Twist] = {
    "missing_by_arm": lambda world, _: replace(world, lost=0.6),
    "covariate_moved": lambda world, _: replace(
        world, treated=world.treated | {"rain": world.control["rain"] + 2}
    ),
    "carry_over": lambda world, _: replace(world, carried=25.0),
    "fading_effect": lambda world, _: _lifted(world, 0.4 * (1 - _elapsed(world))),
    "outlying_day": _spike,
}
"""Gross faults, by the code of the warning that should find each."""
