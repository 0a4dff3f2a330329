"""Off-policy evaluation: what a policy would earn, from the logs of another.

The estimators are those of Xie, Wang and Ma, "Marginalized Off-Policy Evaluation for
Reinforcement Learning" (2018), and a tabular one.
"""

from collections.abc import Iterable
from typing import Literal

from numpy.typing import ArrayLike

from dayflip.ope.arrays import Arrays, Nested
from dayflip.ope.bins import discretize
from dayflip.ope.estimators import ESTIMATORS
from dayflip.ope.report import Report
from dayflip.ope.results import Comparison, Results, ValueEstimate

__all__ = [
    "ESTIMATORS",
    "Comparison",
    "Results",
    "ValueEstimate",
    "compare",
    "discretize",
    "evaluate",
    "values",
]


def evaluate(
    states: Nested,
    actions: Nested,
    rewards: Nested,
    propensities: Nested,
    target: Nested,
    gamma: float = 1.0,
    estimators: Iterable[str] | None = None,
    *,
    q: Nested | None = None,
    lengths: ArrayLike | None = None,
    level: float = 0.95,
    average_rewards: bool = False,
) -> Results:
    """Estimate the mean discounted return of an episode under `target`.

    The first four have the shape (episodes, steps). Episodes of unequal length are lists of
    lists, or padded arrays with `lengths`. A propensity is the logging policy's probability of
    the logged action. `target` is a (states, actions) table or an (episodes, steps, actions)
    array, and so is `q`, the target's Q model, which is cross-fitted if not given.
    `average_rewards` applies equation 3.3 to the marginalized estimators.

    >>> results = evaluate(
    ...     states=[[0], [0], [0], [0]],
    ...     actions=[[0], [1], [0], [1]],
    ...     rewards=[[1.0], [3.0], [2.0], [5.0]],
    ...     propensities=[[0.5], [0.5], [0.5], [0.5]],
    ...     target=[[0.0, 1.0]],
    ... )
    >>> results["w-mis"].value, results.logged
    (4.0, 2.75)
    """
    report = Report(gamma, estimators, level, average_rewards)
    arrays = Arrays(states, actions, rewards, propensities, lengths)
    return report.evaluate(arrays.log, arrays.policy(target, q))


def compare(
    states: Nested,
    actions: Nested,
    rewards: Nested,
    propensities: Nested,
    target: Nested,
    baseline: Nested | Literal["logged"] = "logged",
    gamma: float = 1.0,
    estimators: Iterable[str] | None = None,
    *,
    q: Nested | None = None,
    baseline_q: Nested | None = None,
    lengths: ArrayLike | None = None,
    level: float = 0.95,
    average_rewards: bool = False,
) -> Comparison:
    """Score `target` and `baseline` as `evaluate` does, with an interval for their difference."""
    report = Report(gamma, estimators, level, average_rewards)
    arrays = Arrays(states, actions, rewards, propensities, lengths)
    logged = isinstance(baseline, str) and baseline == "logged"
    other = None if logged else arrays.policy(baseline, baseline_q, ("baseline", "baseline_q"))
    return report.compare(arrays.log, arrays.policy(target, q), other)


def values(
    states: Nested,
    actions: Nested,
    rewards: Nested,
    propensities: Nested,
    target: Nested,
    gamma: float = 1.0,
    estimators: Iterable[str] | None = None,
    *,
    q: Nested | None = None,
    lengths: ArrayLike | None = None,
    average_rewards: bool = False,
) -> dict[str, float]:
    """The point estimates of `evaluate` without its intervals and checks, for use in a loop."""
    report = Report(gamma, estimators, average_rewards=average_rewards)
    arrays = Arrays(states, actions, rewards, propensities, lengths)
    return report.values(arrays.log, arrays.policy(target, q))
