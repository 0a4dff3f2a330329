"""What an evaluation returns."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from math import isfinite
from typing import Any


@dataclass(frozen=True)
class ValueEstimate:
    """An estimate of the mean discounted return of an episode, or of a difference in it.

    `ess` is the effective number of episodes. `unsupported` is the share of the target's decisions
    that fall on an action never logged in that state (for `tmis`, in that state at that step).
    A number that cannot be had, such as the interval from one episode, is NaN, with a warning.
    """

    value: float
    se: float
    ci: tuple[float, float]
    ess: float
    unsupported: float
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON: None stands for NaN."""
        numbers = {
            name: value if isfinite(value) else None
            for name, value in asdict(self).items()
            if isinstance(value, float)
        }
        interval = list(self.ci) if all(map(isfinite, self.ci)) else None
        return {**numbers, "ci": interval, "warnings": list(self.warnings)}


@dataclass(frozen=True)
class Results(Mapping[str, ValueEstimate]):
    """Estimates by the estimator's name. `logged` is the logging policy's own mean return."""

    estimates: dict[str, ValueEstimate]
    recommended: str
    logged: float
    level: float
    episodes: int
    steps: int

    def __getitem__(self, name: str) -> ValueEstimate:
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    def __len__(self) -> int:
        return len(self.estimates)

    @property
    def best(self) -> ValueEstimate:
        """The recommended estimator's result."""
        return self[self.recommended]

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "estimates": _dicts(self.estimates)}


@dataclass(frozen=True)
class Comparison:
    """Two policies scored on one log. `difference` is the target less the baseline."""

    target: Results
    baseline: Results
    difference: Results

    def to_dict(self) -> dict[str, Any]:
        """The target's results, with the baseline's and the differences beside them."""
        return {
            **self.target.to_dict(),
            "baseline": _dicts(self.baseline),
            "difference": _dicts(self.difference),
        }


def _dicts(estimates: Mapping[str, ValueEstimate]) -> dict[str, Any]:
    return {name: estimate.to_dict() for name, estimate in estimates.items()}
