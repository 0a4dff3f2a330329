"""What the daily loop and the analysis answer, in Python and over HTTP alike."""

from datetime import date, datetime
from typing import Literal, Self

from dayflip.design.setup import Direction
from dayflip.fields import Record

Interval = tuple[float, float]
Decision = Literal["continue", "better", "worse"]
Action = Literal["ship", "do_not_ship", "keep_going", "no_effect", "inconclusive"]


class ByArm(Record):
    treatment: float
    control: float

    @classmethod
    def of(cls, pair: tuple[float, ...] | None) -> Self | None:
        return None if pair is None else cls(control=pair[0], treatment=pair[1])


class Relative(Record):
    """The effect as a share of control's mean. Null where that mean is too close to zero."""

    estimate: float | None = None
    ci: Interval | None = None


class Sequential(Record):
    """Valid however often it is read."""

    ci: Interval | None = None
    decision: Decision = "continue"
    relative_ci: Interval | None = None


class Effect(Record):
    """Treatment minus control. `ci` and `p_value` hold for one reading, at a planned time."""

    status: Literal["ready", "collecting"]
    reason: str | None = None
    estimate: float | None = None
    se: float | None = None
    ci: Interval | None = None
    p_value: float | None = None
    baseline: float | None = None
    """The mean under all-day control."""
    relative: Relative = Relative()
    sequential: Sequential = Sequential()


class MetricEffect(Effect):
    id: str
    direction: Direction
    margin: float | None
    adjusted_p_value: float | None
    """By Holm's method, over the further metrics."""
    guardrail: Literal["passed", "failed", "undecided"] | None


class Lasting(Effect):
    """The effect of running the arm all the time, allowing for more carry-over than was stated."""

    carryover: str
    """How much it allows for."""


class ArmEffect(Effect):
    """One arm against the baseline. Its intervals allow for the number of arms."""

    id: str
    lasting: Lasting
    metrics: list[MetricEffect]


class EffectAt(Record):
    """The effect on one step, some time into the day or after a switch."""

    minutes: float
    """From the start of the day, or from the switch, to the start of the step."""
    estimate: float
    ci: Interval


class Interaction(Record):
    """How much larger the effect is while another experiment is off its baseline."""

    experiment: str
    estimate: float | None = None
    ci: Interval | None = None
    p_value: float | None = None


class Online(Record):
    """The estimator of Li et al.: the mean score over adaptive days, as the ledger shows them."""

    estimate: float | None = None
    se: float | None = None
    days: int = 0


class DayCounts(Record):
    """With periods shorter than a day, an arm's days are its periods added up, and rounded."""

    treatment: int
    """Of all arms but the baseline."""
    control: int
    by_arm: dict[str, int]
    pending: int
    left_out: int
    """Observed, but excluded or mostly missing."""
    history: int


class CurrentAllocation(Record):
    """What the next block would be drawn with."""

    probability: float
    sigma: ByArm | None


class MarketEffect(Effect):
    id: str
    weight: float
    """The market's share of the pooled effect."""
    days: DayCounts
    allocation: CurrentAllocation | None = None
    """Null for a test that was assigned elsewhere."""


class Dependency(Record):
    """Something that stands between the data and a decision."""

    code: Literal[
        "carryover",
        "covariate",
        "missing_steps",
        "missing_days",
        "outlying_day",
        "wrong_arm",
        "market",
        "recent_harm",
        "guardrail",
    ]
    message: str
    action: str
    """What would settle it."""


class MarketDay(Record):
    market: str
    day: date


class Verdict(Record):
    """What to do, with the figures that it rests on. They may differ from the headline's."""

    action: Action
    sentence: str
    days_remaining: int | None
    """To the planned end; without one, a rough guess of the days until a decision."""
    depends_on: list[Dependency] = []
    rests_on: Literal["estimate", "lasting"] = "estimate"
    interval: Literal["fixed", "sequential"] = "sequential"
    """The kind of interval that `ci` is."""
    estimate: float | None = None
    ci: Interval | None = None
    relative: Relative = Relative()
    first_day: date | None = None
    last_day: date | None = None
    """The first and last days behind `estimate`."""
    planned_end: date | None = None
    final: bool = False
    """The planned days are in. Later days can only show harm."""
    awaits: list[MarketDay] = []
    """Unreported days that hold up the verdict, earliest first; at most 100."""
    arm: str | None = None
    """The arm that the figures are for, which is the one to ship if the action is `ship`."""
    in_the_running: list[str] = []
    """The arms, other than the baseline, that may still be the best. A winner stands alone."""
    harmed_markets: list[str] = []
    """The markets in which `arm` clearly harms the reward."""
    aa_failed: bool = False
    """The labels of an A/A test differ by more than chance."""


class HealthWarning(Record):
    code: Literal[
        "wrong_arm",
        "overdue",
        "mostly_missing",
        "missing_by_arm",
        "metric_missing",
        "covariate_moved",
        "carry_over",
        "fading_effect",
        "outlying_day",
        "aa_failed",
    ]
    message: str
    action: str
    """What to do about it."""
    days: list[MarketDay] = []
    """The days that it is about, if any; at most 100."""


class WithoutExclusions(Effect):
    """The result with the excluded days put back."""

    verdict: Verdict
    metrics: list[MetricEffect]


class Amendment(Record):
    at: datetime
    actor: str
    reason: str
    after_launch: bool
    """Whether a day had been drawn by then."""
    changes: list[str]
    """Each in a sentence."""


class Result(Effect):
    experiment: str
    market: str | None
    """Null unless one market was asked for."""
    version: int = 0
    level: float
    period: str | None = None
    """Null while `auto` has yet to choose."""
    carryover: str | None = None
    """As stated."""
    verdict: Verdict
    lasting: Lasting
    arms: list[ArmEffect]
    """Each arm but the baseline. The other fields are those of the leading one."""
    arm: str
    """The leading arm."""
    by_hour: list[EffectAt]
    since_switch: list[EffectAt]
    overlaps: list[Interaction]
    online: Online = Online()
    days: DayCounts
    allocation: CurrentAllocation | None = None
    """Null for several markets pooled."""
    weighting: str
    metrics: list[MetricEffect]
    markets: list[MarketEffect]
    without_exclusions: WithoutExclusions | None
    """The result with the excluded days put back; null if there are none."""
    warnings: list[HealthWarning]
    amendments: list[Amendment] = []
    """What was changed after the first draw, oldest first."""


class TimelinePoint(Record):
    """The days up to `day`. The last point is the result; earlier `ci` use today's predictions."""

    day: date
    estimate: float
    ci: Interval | None
    sequential_ci: Interval | None


class Profiles(Record):
    """Each arm's mean reward at each step of the day, unadjusted."""

    treatment: list[float | None]
    control: list[float | None]
    by_arm: dict[str, list[float | None]]
