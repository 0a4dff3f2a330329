from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

from dayflip.design.days import Draw
from dayflip.design.draws import draw_day
from dayflip.design.periods import Rhythm
from dayflip.design.running import RunningStatistics
from dayflip.design.trajectory import aligned, read_trajectory
from dayflip.errors import InvalidError
from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment

START = date(2026, 1, 5)
NEW_YORK = Config(id="x", steps=24, timezone="America/New_York")


def play(days, spread=4.0, **settings):
    experiment = LocalExperiment(Config(id="x", steps=10, state=["o"], seed=1, **settings))
    rng, answers = np.random.default_rng(0), []
    for day in (START + timedelta(offset) for offset in range(days)):
        state = rng.normal(size=10)
        answers.append(experiment.assign(day, {"o": state[0]}))
        reward = rng.normal(state, spread ** answers[-1].action)
        experiment.observe(day, {"reward": reward, "o": state})
    return experiment, answers


@pytest.mark.parametrize("design", ["tmdp", "mdp", "nmdp"])
def test_a_paired_burn_in_gives_way_to_neyman_allocation(design):
    _, answers = play(60, design=design)
    assert [answer.phase for answer in answers] == ["burn_in"] * 8 + ["adaptive"] * 52
    assert all(answers[day].action + answers[day + 1].action == 1 for day in range(0, 8, 2))
    last = answers[-1]
    share = last.sigma.treatment / (last.sigma.treatment + last.sigma.control)
    assert last.probability == pytest.approx(share)
    assert 0.6 < last.probability < 0.9
    shared = [answers[day].sigma == answers[day + 1].sigma for day in range(8, 60, 2)]
    assert shared == [design != "nmdp"] * 26


def test_the_floor_holds():
    assert play(30, spread=100, min_probability=0.25)[1][-1].probability == 0.75


def test_the_burn_in_lasts_until_each_arm_has_two_observed_days():
    experiment = LocalExperiment(Config(id="x", steps=1, burn_in=1))
    days = [START + timedelta(offset) for offset in range(12)]
    assert {experiment.assign(day).phase for day in days[:10]} == {"burn_in"}
    for value, day in enumerate(days[:4]):
        experiment.observe(day, {"reward": [value]})
    assert experiment.assign(days[10]).phase == "adaptive"


def test_each_day_of_a_pair_has_the_stated_probability():
    config, block = (
        Config(id="x", steps=1),
        Draw((), (0.2, 0.8), True, (1.0, 4.0), np.zeros(2), np.empty(0)),
    )
    rest = {
        "anchor": START,
        "block": {date.min: block},
        "assigned": 9,
        "learned": RunningStatistics.empty(config),
    }
    actions = np.array(
        [
            draw_day(
                config, Rhythm(1, 1), b"key", "m", START + timedelta(offset), np.empty(0), **rest
            ).action
            for offset in range(8000)
        ]
    ).reshape(-1, 2)
    assert_allclose(actions.mean(0), 0.8, atol=0.02)
    assert actions.sum(1).min() == 1


def arms(order, market="a", **settings):
    config = Config(id="x", steps=1, markets=[{"id": "a"}, {"id": "b"}], **settings)
    experiment = LocalExperiment(config)
    return {n: experiment.assign(START + timedelta(n), market=market).action for n in order}


def test_the_order_of_calls_cannot_choose_a_dates_arm():
    assert arms([0, *range(39, 0, -1)], seed=5) == arms(range(40), seed=5)


def test_markets_and_experiments_draw_independently():
    first = arms(range(2000), seed=5)
    for other in (arms(range(2000), "b", seed=5), arms(range(2000), seed=6)):
        assert np.mean([first[n] == other[n] for n in first]) == pytest.approx(0.5, abs=0.05)
    assert arms(range(200)) != arms(range(200))


def test_an_aa_test_always_runs_control():
    _, answers = play(6, aa=True)
    assert {(answer.arm, answer.action) for answer in answers} == {("control", 0)}
    assert [answer.label for answer in answers].count("treatment") == 3


@pytest.mark.parametrize("design", ["tmdp", "mdp", "nmdp"])
def test_running_statistics_survive_storage_at_a_fixed_size(design):
    experiment, _ = play(12, design=design)
    config, learned = experiment.config, RunningStatistics.empty(experiment.config)
    size = len(learned.flat())
    for day in experiment.days.values():
        learned = RunningStatistics.from_flat(config, learned.add(config, day).flat())
    assert len(learned.flat()) == size
    assert learned.allocation(config, 12)[0].probability == experiment.ate().allocation.probability
    assert learned.allocation(config, 12)[0].sigma[0] == experiment.ate().allocation.sigma.control


def test_nmdp_needs_the_first_state():
    with pytest.raises(InvalidError, match="'o'"):
        LocalExperiment(Config(id="x", steps=1, design="nmdp", state=["o"])).assign(START)


@pytest.mark.parametrize(
    ("day", "count", "opening"),
    [(date(2026, 3, 8), 23, [0, 1, np.nan, 2]), (date(2026, 11, 1), 25, [0, 1.5, 3, 4])],
)
def test_a_clock_change_is_aligned_by_the_local_clock(day, count, opening):
    columns = {"reward": list(range(count))}
    steps = aligned(NEW_YORK, "default", day, read_trajectory(NEW_YORK, "default", day, columns))
    assert_array_equal(steps[0, :4], opening)
    with pytest.raises(InvalidError, match="has 24 steps"):
        read_trajectory(NEW_YORK, "default", day + timedelta(1), columns)


def test_the_day_turns_at_the_local_hour():
    config = Config(id="x", steps=24, timezone="America/New_York", day_starts_at="04:00")
    clock = config.clocks["default"]
    assert clock.day_at(datetime(2026, 3, 8, 7, 59, tzinfo=UTC)) == date(2026, 3, 7)
    assert clock.day_at(datetime(2026, 3, 8, 8, 0, tzinfo=UTC)) == date(2026, 3, 8)
    assert [len(clock.slots(date(2026, 3, day))) for day in (7, 8)] == [23, 24]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"rain": [1, 2]}, "lacks the reward"),
        ({"reward": [1, 2], "rian": [0, 0]}, "'rian'.*lacks 'rain'"),
        ({"reward": [1, 2], "rain": [0]}, "'rain' has 1 values"),
        ({"reward": [1, 1e308]}, "step 1"),
    ],
)
def test_a_bad_trajectory_is_refused_with_its_cause(columns, message):
    with pytest.raises(InvalidError, match=message):
        read_trajectory(Config(id="x", steps=2, covariates=["rain"]), "default", START, columns)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"washout": 24}, "washout"),
        ({"step_minutes": 61}, "1440 minutes"),
        ({"timezone": "../etc"}, "IANA"),
        ({"state": ["a"], "covariates": ["a"]}, "'a' appears twice"),
        ({"covariates": ["a"], "metrics": [{"id": "a"}]}, "'a' appears twice"),
        ({"markets": [{"id": "m"}, {"id": "m"}]}, "'m' appears twice"),
        ({"reward": "a\nb"}, "control characters"),
        ({"stpes": 1}, "Extra inputs"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(settings, message):
    with pytest.raises(ValidationError, match=message):
        Config(id="x", steps=24, **settings)
