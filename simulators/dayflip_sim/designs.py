"""Ways to run and score an experiment: those of Li et al., and the served engine."""

from collections.abc import Callable, Iterator
from datetime import date, timedelta
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from dayflip.design.setup import Design as ValueModel
from dayflip.errors import InvalidError
from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
from dayflip.experiments.rules.drawing import State
from dayflip.stats.allocation import neyman
from dayflip.stats.arrays import Floats, Ints, divide
from dayflip.stats.values import ArmModel, Fit
from dayflip_sim.environments.base import FIRST_DATE, Day, Environment, Trajectory
from dayflip_sim.stepwise import fitted_effects, fitted_values

EPSILON = 0.05
JACKKNIFE_GROUPS = 25


class Setting(NamedTuple):
    environment: Environment
    days: int
    burn_in: int | None = None
    """Days an arm. Unless given, a quarter of the days in the paper's designs, and 4 in ours."""
    period: str = "1d"
    carryover: str = "0"
    """What the served engine is told, true or not. The paper's designs take neither."""

    def config(self, **options: Any) -> Config:
        options |= self.environment.settings()
        if self.burn_in is not None:
            options["burn_in"] = self.burn_in
        return Config(id="study", period=self.period, carryover=self.carryover, **options)

    def play(self, rng: np.random.Generator) -> Iterator[Day]:
        """The days have a stream of their own, so every design meets the same ones."""
        return islice(self.environment.days(rng.spawn(1)[0]), self.days)

    def states(self, trajectory: Trajectory) -> Floats:
        columns = [trajectory[name] for name in self.environment.settings().get("state", [])]
        return np.reshape(columns, (len(columns), len(trajectory["reward"]))).T


class RunEstimate(NamedTuple):
    """What one simulated run concluded, with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def student(cls, value: float, variance: float, freedom: float) -> "RunEstimate":
        margin = float(stdtrit(freedom, 0.975) * np.sqrt(variance))
        return cls(float(value), value - margin, value + margin)


Design = Callable[[Setting, np.random.Generator], RunEstimate]


def difference_in_means(means: Floats, arms: Ints) -> RunEstimate:
    """With Welch's interval."""
    groups = [means[arms == arm] for arm in (0, 1)]
    sizes = np.array([len(group) for group in groups])
    variances = np.array([group.var(ddof=1) for group in groups]) / sizes
    freedom = divide(variances.sum() ** 2, np.sum(variances**2 / (sizes - 1)), 1.0)
    return RunEstimate.student(groups[1].mean() - groups[0].mean(), variances.sum(), float(freedom))


def half_half(setting: Setting, rng: np.random.Generator) -> RunEstimate:
    """Treatment for the first half of the days, then control."""
    arms = (np.arange(setting.days) < setting.days // 2).astype(np.int64)
    days = zip(setting.play(rng), arms, strict=True)
    return difference_in_means(np.array([day.play(a)["reward"].mean() for day, a in days]), arms)


def by_step(setting: Setting, rng: np.random.Generator, *, greedy: bool) -> RunEstimate:
    """A coin at every step. If `greedy`, from half way on the arm that looks better, ε aside."""
    log: list[tuple[Floats, Floats, Ints]] = []
    for day in setting.play(rng):
        arms = rng.integers(2, size=day.steps)
        if greedy and len(log) >= setting.days // 2:
            rewards, states, taken = map(np.array, zip(*log, strict=True))
            control, treatment = fitted_values(rewards, states, taken, np.ones((1, len(log))))[0]
            explore = rng.random(day.steps) < EPSILON
            trajectory = day.follow(partial(_greedy, treatment - control, explore.tolist(), arms))
        else:
            trajectory = day.play(arms)
        log.append((trajectory["reward"], setting.states(trajectory), arms))
    # The paper gives these designs no interval. Ours is a jackknife over groups of days.
    groups = min(setting.days, JACKKNIFE_GROUPS)
    kept = np.arange(setting.days) % groups != np.arange(-1, groups)[:, None]
    rewards, states, taken = map(np.array, zip(*log, strict=True))
    whole, *parts = fitted_effects(rewards, states, taken, kept.astype(float)).tolist()
    return RunEstimate.student(whole, (groups - 1) * float(np.var(parts)), groups - 1)


def _greedy(gaps: Floats, explore: list[bool], arms: Ints, step: int, state: ArrayLike) -> int:
    """Overwrite the step's coin in `arms` with the better arm, unless the step explores."""
    if not explore[step]:
        arms[step] = gaps[step, 0] + gaps[step, 1:] @ np.asarray(state) > 0
    return int(arms[step])


def as_printed(model: ValueModel, setting: Setting, rng: np.random.Generator) -> RunEstimate:
    """Algorithm S1: burn in treatment and then control, then draw single days with no floor.

    The estimate is the online one, the mean doubly robust score of the days after the burn-in.
    """
    burn_in = setting.burn_in or max(2, setting.days // 4)
    settings, scores = setting.environment.settings(), []
    models = [ArmModel.empty(model, settings["steps"], len(settings.get("state", [])))] * 2
    fits: dict[int, Fit] = {}
    for number, day in enumerate(setting.play(rng)):
        if number < 2 * burn_in:
            arm = int(number < burn_in)
            trajectory = day.play(arm)
        else:
            first = np.array([*day.state.values()])
            # Only nmdp's σ depends on the day's state. The others refit the arm that just ran.
            for stale in (0, 1) if model == "nmdp" or not fits else (arm,):
                fits[stale] = models[stale].fit(first)
            chance = neyman((fits[0].variance ** 0.5, fits[1].variance ** 0.5), 0).probability
            arm = int(rng.random() < chance)
            trajectory = day.play(arm)
            predicted = [fits[0].value.at(first), fits[1].value.at(first)]
            miss = trajectory["reward"].mean() - predicted[arm]
            scores.append(predicted[1] - predicted[0] + miss / (chance if arm else chance - 1))
        models[arm] = models[arm].add(trajectory["reward"], setting.states(trajectory))
    variance = float(np.var(scores, ddof=1)) / len(scores)
    return RunEstimate.student(float(np.mean(scores)), variance, len(scores) - 1)


def run_engine(setting: Setting, rng: np.random.Generator, **options: Any) -> LocalExperiment:
    """The daily loop on the served engine, with default settings unless `options` say otherwise."""
    experiment = LocalExperiment(setting.config(seed=int(rng.integers(2**63)), **options))
    for number, day in enumerate(setting.play(rng)):
        today = FIRST_DATE + timedelta(number)
        experiment.observe(today, day.play(actions_on(experiment, today, day.state)))
    return experiment


def actions_on(
    experiment: LocalExperiment, day: date, state: State = None, market: str | None = None
) -> int | list[int]:
    """The day's action, or one for each step if the arm may change within it."""
    if experiment.rhythm.days:
        return experiment.assign(day, state, market).action
    return experiment.schedule(day, day, market).days[0].actions


def headline(experiment: LocalExperiment) -> RunEstimate:
    result = experiment.ate()
    if result.estimate is None or result.ci is None:
        raise InvalidError(f"A run ended with no estimate; give it more days. {result.reason}")
    return RunEstimate(result.estimate, *result.ci)


def unadjusted(experiment: LocalExperiment) -> RunEstimate:
    """The difference in means on the experiment's own days, each of which ran one arm."""
    days = [
        (day.trajectory[0, experiment.config.washout :].mean(), day.draw.action)
        for day in experiment.days.values()
        if day.draw and day.trajectory is not None
    ]
    return difference_in_means(*map(np.array, zip(*days, strict=True)))


PAPER_DESIGNS: dict[str, Design] = {
    "greedy": partial(by_step, greedy=True),
    "random": partial(by_step, greedy=False),
    "half-half": half_half,
    "nmdp": partial(as_printed, "nmdp"),
    "tmdp": partial(as_printed, "tmdp"),
    "mdp": partial(as_printed, "mdp"),
}
DESIGNS: dict[str, Design] = {
    **PAPER_DESIGNS,
    "dayflip": lambda setting, rng: headline(run_engine(setting, rng)),
    "unpaired": lambda setting, rng: headline(run_engine(setting, rng, paired=False)),
    "unadjusted": lambda setting, rng: unadjusted(run_engine(setting, rng)),
}
