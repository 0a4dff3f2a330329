"""Draws at every period and with several arms, against the probabilities that they state."""

from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

from dayflip.design.days import Draw
from dayflip.design.draws import draw_day
from dayflip.design.periods import Rhythm
from dayflip.design.running import RunningStatistics
from dayflip.errors import InvalidError, TooLargeError
from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
from dayflip.stats.allocation import neyman
from tests.markets import day


def experiment(arms=2, steps=24, **more):
    settings = {"id": "x", "seed": 1, "carryover": "0", "arms": list("abcdef")[:arms]}
    return LocalExperiment(Config(steps=steps, **settings | more))


def actions(local, days, first=0):
    return np.array([one.actions for one in local.schedule(day(first), day(days - 1)).days])


def assert_shares(drawn, expected):
    counts = np.bincount(np.ravel(drawn), minlength=len(expected))
    assert stats.chisquare(counts, counts.sum() * np.array(expected)).pvalue > 0.001


@pytest.mark.parametrize("arms", [2, 3, 6])
@pytest.mark.parametrize(("carryover", "stay"), [("0", 0.2), ("1h", 0.6)])
def test_short_periods_have_equal_shares_and_switch_as_stated(arms, carryover, stay):
    drawn = actions(experiment(arms, period="5h", carryover=carryover), 360)
    periods = drawn[:, ::5]
    assert (drawn == periods.repeat(5, 1)[:, :24]).all()
    for period in periods.T:
        assert_shares(period, [1 / arms] * arms)
    assert_shares(periods[:, 1:] == periods[:, :-1], [1 - stay / arms, stay / arms])
    assert_shares(periods[1:, 0] == periods[:-1, -1], [1 - 1 / arms, 1 / arms])


@pytest.mark.parametrize(("arms", "length"), [(2, 3), (3, 1), (4, 2), (6, 1)])
def test_a_block_of_whole_days_holds_each_arm_once_in_any_order_of_calls(arms, length):
    drawn = actions(experiment(arms, 1, period=f"{length}d"), 360).reshape(-1, arms, length)
    assert (np.sort(drawn, 1) == np.arange(arms)[:, None]).all()
    assert_shares(drawn[:, 0, 0], [1 / arms] * arms)
    backwards = experiment(arms, 1, period=f"{length}d")
    found = {number: backwards.assign(day(number)).action for number in (0, *range(47, 0, -1))}
    assert [found[number] for number in range(48)] == drawn.ravel()[:48].tolist()


def test_unpaired_periods_are_drawn_alone():
    drawn = actions(experiment(3, 1, period="2d", paired=False), 360).reshape(-1, 2)
    assert (drawn[:, 0] == drawn[:, 1]).all()
    assert_shares(drawn[1:, 0] == drawn[:-1, 0], [2 / 3, 1 / 3])


def test_each_day_of_an_unequal_block_has_the_stated_probabilities():
    config, shares = experiment(3, 1).config, (0.5, 0.15, 0.35)
    block = {date.min: Draw((0,), shares, True, (1.0,) * 3, np.zeros(3), np.empty(0))}
    rest = {
        "anchor": day(0),
        "block": block,
        "assigned": 0,
        "learned": RunningStatistics.empty(config),
    }
    drawn = [
        draw_day(config, Rhythm(1, 1), b"key", "m", day(number), np.empty(0), **rest).action
        for number in range(3000)
    ]
    for place in range(3):
        assert_shares(drawn[place::3], shares)


def test_the_shares_minimise_the_summed_variance_of_the_comparisons():
    sigma = np.array([1.0, 3.0, 0.5, 2.0])
    shares = np.vstack(
        [neyman(sigma, 0).probabilities, np.random.default_rng(0).dirichlet(5 * sigma, 5000)]
    )
    variances = (sigma[1:] ** 2 / shares[:, 1:] + sigma[0] ** 2 / shares[:, :1]).sum(1)
    assert variances.argmin() == 0
    assert neyman([1, 100, 1, 8], 0.1).probabilities == pytest.approx([0.1, 0.7, 0.1, 0.1])
    assert neyman([1, 100, 1], 0.5).probabilities == pytest.approx([1 / 3] * 3)


@pytest.mark.parametrize("spreads", [(1, 1, 1), (1, 1, 4)])
def test_daily_shares_stay_equal_until_the_spreads_differ(spreads):
    local, rng = experiment(3), np.random.default_rng(0)
    for number in range(60):
        answer = local.assign(day(number))
        local.observe(day(number), {"reward": rng.normal(0, spreads[answer.action], 24)})
    expected = [1 / 3] * 3 if spreads[2] == 1 else np.array([2**0.5, 1, 4]) / (2**0.5 + 5)
    assert answer.phase == "adaptive"
    assert list(answer.probabilities.values()) == pytest.approx(expected, abs=0.04)


def test_one_seed_gives_each_id_its_own_draws():
    first, again, other = (actions(experiment(2, 1, id=name, paired=False), 360) for name in "xxy")
    assert (first == again).all()
    assert_shares(first == other, [0.5, 0.5])


@pytest.mark.parametrize("when", [date(2026, 3, 8), date(2026, 11, 1), date(2026, 10, 4)])
@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe"])
@pytest.mark.parametrize(
    "more",
    [
        {"period": "1h"},
        {"period": "30m", "steps": 48},
        {"period": "80m", "steps": 36},
        {"period": "2h", "steps": 8, "step_minutes": 60, "day_starts_at": "22:00"},
        {"period": "2d"},
    ],
)
def test_the_schedule_tiles_a_clock_change_and_agrees_with_assign(when, zone, more):
    local = experiment(3, timezone=zone, **more)
    schedule, clock = (
        local.schedule(when - timedelta(1), when + timedelta(2)),
        local.config.clocks["default"],
    )
    periods = schedule.periods
    assert periods[0].starts_at == clock.start(when - timedelta(1))
    assert periods[-1].ends_at == clock.end(when + timedelta(2))
    assert all(one.starts_at < one.ends_at == later.starts_at for one, later in pairwise(periods))
    for period in periods:
        for instant in (period.starts_at, period.ends_at - timedelta(microseconds=1)):
            answer = local.assign(at=instant)
            assert (answer.arm, answer.starts_at, answer.ends_at) == (
                period.arm,
                period.starts_at,
                period.ends_at,
            )
    assert [len(one.actions) for one in schedule.days] == [
        len(clock.slots(one.day)) for one in schedule.days
    ]


def test_a_repeated_hour_keeps_its_arm():
    local = experiment(period="1h", timezone="America/New_York")
    first, second = (
        local.assign(at=datetime(2026, 11, 1, hour, 30, tzinfo=UTC)) for hour in (5, 6)
    )
    assert first == second
    assert first.ends_at - first.starts_at == timedelta(hours=2)


def test_a_call_that_cannot_be_answered_draws_nothing():
    local = experiment(period="2h")
    with pytest.raises(InvalidError, match=r"Give `at`.*schedule"):
        local.assign(day(0))
    with pytest.raises(InvalidError, match="time zone"):
        local.assign(at=datetime.fromisoformat("2026-01-05T10:00"))
    with pytest.raises(InvalidError, match="before"):
        local.schedule(day(1), day(0))
    with pytest.raises(TooLargeError, match="366 days"):
        local.schedule(day(0), day(366))
    assert (local.days, local.anchor) == ({}, None)


@pytest.mark.parametrize("hours", [25, 36, 60])
def test_periods_longer_than_a_day_need_not_be_whole_days(hours):
    drawn = actions(experiment(3, period=f"{hours}h"), 300).reshape(-1, hours)
    assert (drawn == drawn[:, :1]).all()
    assert_shares(drawn[:, 0], [1 / 3] * 3)
    assert_shares(drawn[1:, 0] == drawn[:-1, 0], [2 / 3, 1 / 3])


def test_a_period_that_straddles_days_is_one_period_through_a_clock_change_and_a_stop():
    config = Config(id="x", steps=24, period="36h", carryover="0", timezone="America/New_York")
    first, now = date(2026, 3, 7), datetime(2026, 3, 10, 20, tzinfo=UTC)
    local = LocalExperiment(config, lambda: now)
    local.schedule(first, first + timedelta(6))
    local.stop(serve="treatment")
    periods = local.schedule(first, first + timedelta(4)).periods
    hours = [(one.ends_at - one.starts_at) / timedelta(hours=1) for one in periods]
    assert (hours, [one.enrolled for one in periods]) == ([35, 36, 36, 12], [True] * 3 + [False])
    for period in periods:
        for instant in (period.starts_at, period.ends_at - timedelta(seconds=1)):
            found = local.assign(at=instant)
            assert (found.arm, found.starts_at) == (period.arm, period.starts_at)
            assert found.ends_at == period.ends_at


def test_the_effect_is_found_with_periods_that_straddle_days():
    local, rng = experiment(period="36h", carryover="1h"), np.random.default_rng(0)
    ran = actions(local, 42).ravel()
    rewards = rng.normal(100 + np.convolve(ran, [3, 2])[: len(ran)]).reshape(-1, 24)
    for number, reward in enumerate(rewards):
        local.observe(day(number), {"reward": reward})
    result = local.ate()
    assert (result.period, result.se < 0.3) == ("36h", True)
    assert result.estimate == pytest.approx(5, abs=3 * result.se)
