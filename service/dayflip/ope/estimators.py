"""The nine estimators, as choices of weights, outcomes and normalisation on one log."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from dayflip.ope import checks
from dayflip.ope.log import Log
from dayflip.ope.model import cross_fit
from dayflip.ope.tables import ActionTable, Averaged
from dayflip.ope.tabular import Tabular
from dayflip.ope.weights import Cumulative, Marginal, Weights
from dayflip.stats.arrays import Floats, divide


class Recipe(NamedTuple):
    weights: Literal["cumulative", "marginal", "tabular"]
    normalised: bool
    robust: bool


ESTIMATORS = {
    "is": Recipe("cumulative", normalised=False, robust=False),
    "wis": Recipe("cumulative", normalised=True, robust=False),
    "dr": Recipe("cumulative", normalised=False, robust=True),
    "wdr": Recipe("cumulative", normalised=True, robust=True),
    "mis": Recipe("marginal", normalised=False, robust=False),
    "w-mis": Recipe("marginal", normalised=True, robust=False),
    "mdr": Recipe("marginal", normalised=False, robust=True),
    "w-mdr": Recipe("marginal", normalised=True, robust=True),
    "tmis": Recipe("tabular", normalised=True, robust=False),
}

FEWEST_EFFECTIVE = 30
LARGEST_UNSUPPORTED = 0.01
# Checks are run on every log, so each raises few false alarms.
ALARM_Z = 3.5
# Ratios have a long tail, so their mean strays further by chance.
RATIO_ALARM_Z = 4.0
LARGEST_DRIFT = 1.5


class Fit(NamedTuple):
    """`influence` has one number an episode; their standard error is the estimate's."""

    value: float
    influence: Floats
    ess: float
    unsupported: float
    warnings: tuple[str, ...]
    jumps: tuple[float, float] = (0.0, 0.0)
    """How far one more rare outcome would move the estimate, down and up."""


def rare_jumps(outcomes: Floats, ess: float) -> tuple[float, float]:
    """The size of a rare outcome over the effective episodes, on the side where the tail is.

    The size is the third moment over the second: 1 − 2p for clicks at a rate p, and 0 for
    symmetric noise. It is taken from the whole log, because the episodes that suit the target may
    by luck hold no rare outcome at all.
    """
    centred = outcomes - outcomes.mean()
    squares = np.square(centred)
    jump = float(divide(np.einsum("i,i->", squares, centred), squares.sum() * ess))
    return max(-jump, 0.0), max(jump, 0.0)


@dataclass
class Evaluation:
    """One target on one log. Work that estimators share is done once, when first needed."""

    log: Log
    target: ActionTable
    q: ActionTable | None
    gamma: float
    average_rewards: bool

    def value(self, name: str) -> float:
        recipe = ESTIMATORS[name]
        means = self._weights(recipe).means(self._outcomes(recipe), recipe.normalised)
        return self._sum(recipe, means)

    def fit(self, name: str) -> Fit:
        recipe, layout = ESTIMATORS[name], self.log.layout
        weights, outcomes = self._weights(recipe), self._outcomes(recipe)
        means = weights.means(outcomes, recipe.normalised)
        influence = weights.influence(outcomes, means, recipe.normalised)
        if recipe.robust:
            influence += self._corrections[0]
        if self._averages(recipe):
            cells = self.log.cells
            mean_weights = cells.mean(weights.scaled(weights.rows, recipe.normalised))
            influence -= layout.by_episode(mean_weights[cells.of_row] * self._smoothing)
        ess = self._effective_size(weights)
        unsupported = self._unvisited if recipe.weights == "tabular" else self._unsupported[0]
        jumps = rare_jumps(self._errors if recipe.robust else self.returns, ess)
        warnings = tuple(self._warnings(recipe, weights, influence, ess, max(jumps)))
        return Fit(self._sum(recipe, means), influence, ess, unsupported, warnings, jumps)

    @cached_property
    def returns(self) -> Floats:
        return self.log.layout.by_episode(self._rewards)

    @cached_property
    def _errors(self) -> Floats:
        """The part of each episode's return that the Q model did not predict."""
        return self.log.layout.by_episode(self._corrections[1])

    def _sum(self, recipe: Recipe, means: Floats) -> float:
        value = means.sum() + (self._corrections[0].mean() if recipe.robust else 0)
        return float(value) if np.isfinite(value) else np.nan

    def _weights(self, recipe: Recipe) -> Weights:
        weights: Weights = getattr(self, f"_{recipe.weights}")
        return weights

    def _averages(self, recipe: Recipe) -> bool:
        return self.average_rewards and recipe.weights == "marginal"

    def _outcomes(self, recipe: Recipe) -> Floats:
        outcomes = self._corrections[1] if recipe.robust else self._rewards
        return outcomes + self._smoothing if self._averages(recipe) else outcomes

    def _new_ratios(self) -> Floats:
        ratios = self.target.logged()
        ratios /= self.log.given.propensities
        return self.log.layout.pack(ratios)

    @cached_property
    def _ratios(self) -> Floats:
        return self._new_ratios()

    @cached_property
    def _cumulative(self) -> Cumulative:
        return Cumulative(self.log, self._new_ratios())

    @cached_property
    def _marginal(self) -> Marginal:
        return Marginal(self.log, self._ratios)

    @cached_property
    def _tabular(self) -> Tabular:
        return Tabular(self.log, self._ratios, self.target, self._by_node)

    @cached_property
    def _by_node(self) -> Averaged:
        return self.target.averaged(self.log.nodes.of_row, self.log.nodes.state)

    @cached_property
    def _discounts(self) -> Floats:
        return np.asarray(self.gamma ** np.arange(self.log.layout.steps), dtype=float)

    def _discounted(self, values: Floats) -> Floats:
        return self.log.layout.apply(np.multiply, values, self._discounts)

    @cached_property
    def _rewards(self) -> Floats:
        return self._discounted(self.log.rewards)

    @cached_property
    def _smoothing(self) -> Floats:
        """What equation 3.3 adds to each reward to make it its cell's mean."""
        return self.log.cells.mean(self._rewards)[self.log.cells.of_row] - self._rewards

    @cached_property
    def _corrections(self) -> tuple[Floats, Floats]:
        """Each episode's V(s₀), and each row's γᵗ·(r + γ·V(s′) − Q(s, a))."""
        if self.q is None:
            first, errors = cross_fit(self.log, self.target, self._by_node, self.gamma)
            return first, self._discounted(errors)
        layout, errors, values = self.log.layout, self.q.logged(), self.q.dot(self.target)
        np.subtract(self.log.given.rewards, errors, out=errors)
        first = values[layout.firsts]
        values[layout.firsts] = 0
        values *= self.gamma
        errors[:-1] += values[1:]
        del values
        return first, self._discounted(layout.pack(errors))

    @cached_property
    def _stakes(self) -> Floats:
        """How much discounted reward is logged at each step."""
        return self.log.layout.by_step(abs(self._rewards))

    def _effective_size(self, weights: Weights) -> float:
        """The harmonic mean over steps, each counting by the reward at stake there."""
        stakes = self._stakes if self._stakes.any() else self._discounts
        sizes = weights.effective_sizes()
        if not sizes[0]:
            return 0.0
        return float(stakes.sum() / np.sum(stakes / np.fmax(sizes, 1)))

    def _share(self, weights: Marginal, by_node: Floats) -> float:
        """The mean over the target's discounted decisions of a number given for each node."""
        nodes = self.log.nodes
        mass = weights.nodes * nodes.size * np.repeat(self._discounts, np.diff(nodes.starts))
        return float(np.sum(mass * by_node) / mass.sum())

    @cached_property
    def _unsupported(self) -> tuple[float, float]:
        if (gaps := checks.gaps(self.log, self.target)) is None:
            return 0.0, 0.0
        return self._share(self._marginal, gaps.every), self._share(self._marginal, gaps.telling)

    @cached_property
    def _unvisited(self) -> float:
        return round(self._share(self._tabular, self._tabular.unvisited), 12)

    @cached_property
    def _mean_ratio(self) -> tuple[float, float]:
        return checks.mean_ratio(self._ratios)

    @cached_property
    def _memory(self) -> tuple[float, float]:
        if self.log.layout.steps == 1:
            return 0.0, 0.0
        return checks.memory(self._tabular, self._ratios, self._rewards)

    def _warnings(
        self, recipe: Recipe, weights: Weights, influence: Floats, ess: float, jump: float
    ) -> list[str]:
        episodes, warnings = self.log.layout.episodes, []
        se = influence.std() / np.sqrt(episodes)
        rounding = 1e-12 * self._stakes.sum() / episodes
        if not np.isfinite(se):
            warnings.append("The weights overflow. Check the propensities, or use `w-mdr`.")
        if ess < FEWEST_EFFECTIVE:
            warnings.append(
                f"The estimate rests on fewer than {FEWEST_EFFECTIVE} effective episodes, so it "
                "and its interval may be far off. Log more, or with a policy nearer the target."
            )
        elif max(se, jump) <= rounding:
            warnings.append(
                "The log shows no noise, so the interval has no width. It does not allow for "
                "outcomes too rare to have been logged."
            )
        if recipe.weights == "tabular" and self._unvisited > LARGEST_UNSUPPORTED:
            warnings.append(
                f"{self._unvisited:.1%} of the target's decisions are actions not logged at that "
                "step and state, and were scored as the logged ones. Use coarser states."
            )
        if (telling := self._unsupported[1]) > LARGEST_UNSUPPORTED:
            warnings.append(
                f"{telling:.1%} of the target's decisions are actions that the logging policy "
                "does not take in that state. The log cannot say what they would earn."
            )
        elif abs(self._mean_ratio[1]) > RATIO_ALARM_Z:
            warnings.append(
                f"The target's probability over the propensity averages {self._mean_ratio[0]:.3g}"
                ", not 1. The propensities are wrong, or the target takes actions the log lacks."
            )
        if not recipe.normalised and self._drifts(weights):
            warnings.append(
                "The unnormalised weights drift far from their expected mean of 1, so the "
                "estimate is off scale. Use a normalised estimator, such as `w-mdr`."
            )
        if recipe.weights != "cumulative":
            bias, z = self._memory
            if abs(z) > ALARM_Z and abs(bias) > max(se / 2, rounding):
                warnings.append(
                    "Earlier actions predict rewards that the state does not, so this estimator "
                    "is biased. Add what is missing to the state, or use `wdr`."
                )
        return warnings

    def _drifts(self, weights: Weights) -> bool:
        """Whether the mean weight is off by more than half, on average over the rewards."""
        drift = np.sum(self._stakes * abs(weights.log_scale))
        return bool(drift > self._stakes.sum() * np.log(LARGEST_DRIFT))
