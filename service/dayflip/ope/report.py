"""Runs the chosen estimators, puts intervals on them and recommends one."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy.special import stdtrit

from dayflip.errors import InvalidError
from dayflip.ope.estimators import ESTIMATORS, Evaluation, Fit, rare_jumps
from dayflip.ope.log import Log
from dayflip.ope.results import Comparison, Results, ValueEstimate
from dayflip.ope.tables import Policy
from dayflip.stats.arrays import divide

PREFERENCE = ("w-mdr", "tmis", "w-mis", "wdr", "wis", "mdr", "mis", "dr", "is")
# How much wider an interval may be, in return for assuming nothing of the states.
PRICE_OF_SAFETY = 1.1

# Zero ratios have logarithms of −∞, and an overflow is reported as a warning on its estimate.
quietly = np.errstate(all="ignore")


class Report:
    """The settings of an evaluation, checked before any log is read."""

    def __init__(
        self,
        gamma: float = 1.0,
        estimators: Iterable[str] | None = None,
        level: float = 0.95,
        average_rewards: bool = False,
    ) -> None:
        if not 0 <= gamma <= 1:
            raise InvalidError(f"`gamma` must be from 0 to 1, not {gamma!r}.", "gamma")
        if not 0 < level < 1:
            raise InvalidError(f"`level` must be between 0 and 1, not {level!r}.", "level")
        if estimators is None:
            estimators = ESTIMATORS
        names = [estimators] if isinstance(estimators, str) else estimators
        self.names = list(dict.fromkeys(str(name).lower() for name in names))
        unknown = [name for name in self.names if name not in ESTIMATORS]
        if unknown or not self.names:
            fault = f"There is no estimator {unknown[0][:40]!r}. " if unknown else ""
            raise InvalidError(f"{fault}Choose from {', '.join(ESTIMATORS)}.", "estimators")
        self.gamma, self.level, self.average_rewards = float(gamma), float(level), average_rewards

    @quietly
    def values(self, log: Log, policy: Policy) -> dict[str, float]:
        evaluation = self._evaluation(log, policy)
        return {name: evaluation.value(name) for name in self.names}

    @quietly
    def evaluate(self, log: Log, policy: Policy) -> Results:
        fits, logged = self._fits(log, policy)
        return self._results(log, fits, logged, _recommended(fits))

    @quietly
    def compare(self, log: Log, target: Policy, baseline: Policy | None) -> Comparison:
        """With no `baseline`, the target is compared with the logging policy."""
        first, logged = self._fits(log, target)
        second = self._fits(log, baseline)[0] if baseline else dict.fromkeys(self.names, logged)
        gaps = {name: _difference(first[name], second[name]) for name in self.names}
        best = _recommended(gaps)
        return Comparison(
            *(self._results(log, fits, logged, best) for fits in (first, second, gaps))
        )

    def _evaluation(self, log: Log, policy: Policy) -> Evaluation:
        return Evaluation(log, policy.probabilities, policy.q, self.gamma, self.average_rewards)

    def _fits(self, log: Log, policy: Policy) -> tuple[dict[str, Fit], Fit]:
        evaluation = self._evaluation(log, policy)
        fits = {name: evaluation.fit(name) for name in self.names}
        returns = evaluation.returns
        count = float(len(returns))
        return fits, Fit(float(returns.mean()), returns, count, 0.0, (), rare_jumps(returns, count))

    def _results(self, log: Log, fits: Mapping[str, Fit], logged: Fit, best: str) -> Results:
        estimates = {name: self._estimate(fit) for name, fit in fits.items()}
        layout = log.layout
        return Results(estimates, best, logged.value, self.level, layout.episodes, layout.size)

    def _estimate(self, fit: Fit) -> ValueEstimate:
        """A t interval on the episodes' influences; the effective size sets its freedom.

        A log that was short of rare outcomes understates both the value and its variance. So, as
        in Wilson's interval for a proportion, each end lies at the distance d that solves
        d² = t²·(se² + d·jump), with the variance that the estimate would have there.
        """
        episodes = len(fit.influence)
        known = episodes > 1 and fit.ess > 0
        se = float(fit.influence.std(ddof=1) / np.sqrt(episodes)) if known else np.nan
        t = float(stdtrit(max(fit.ess - 1, 1), (1 + self.level) / 2))
        shifts = t**2 * np.array(fit.jumps) / 2
        below, above = (shifts + np.hypot(t * se, shifts)).tolist()
        interval = (fit.value - below, fit.value + above)
        return ValueEstimate(fit.value, se, interval, fit.ess, fit.unsupported, fit.warnings)


def _difference(target: Fit, baseline: Fit) -> Fit:
    """Both are scored on the same episodes, so the luck that they share cancels."""
    theirs = (f"Baseline: {each}" for each in baseline.warnings if each not in target.warnings)
    influence = target.influence - baseline.influence
    # Rare outcomes cancel as far as the rest of the luck does, and wholly for equal policies.
    apart = min(float(divide(influence.std(), target.influence.std(), 1.0)), 1.0)
    down, up = (apart * np.maximum(target.jumps, baseline.jumps[::-1])).tolist()
    return Fit(
        target.value - baseline.value,
        influence,
        min(target.ess, baseline.ess),
        max(target.unsupported, baseline.unsupported),
        (*target.warnings, *theirs),
        (down, up),
    )


def _recommended(fits: Mapping[str, Fit]) -> str:
    """The first in order of preference, unless one that needs no Markov state serves as well.

    `wdr` or `wis` does so if it has no warning, and the first has one or is hardly more precise.
    """
    first = next(name for name in PREFERENCE if name in fits)
    widest = np.inf if fits[first].warnings else PRICE_OF_SAFETY * fits[first].influence.std()
    for name in ("wdr", "wis"):
        if name in fits and not fits[name].warnings and fits[name].influence.std() <= widest:
            return name
    return first
