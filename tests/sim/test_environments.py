from itertools import islice

import numpy as np
import pytest

from dayflip.experiments.config import Config
from dayflip_sim.environments import city, dispatch
from dayflip_sim.environments.base import simulated_truth
from dayflip_sim.environments.binary import Binary
from dayflip_sim.environments.carryover import CarryOver
from dayflip_sim.environments.city import City
from dayflip_sim.environments.continuous import Continuous
from dayflip_sim.environments.dispatch import Dispatch
from dayflip_sim.environments.matching import match, worth

ALL = [Binary(), Continuous(delta_s=1), Dispatch(), City(), CarryOver()]
each = pytest.mark.parametrize("market", ALL, ids=lambda market: type(market).__name__)


def days(market, count, seed=0):
    return islice(market.days(np.random.default_rng(seed)), count)


def means(market, arm, count, seed=0):
    return np.array([day.play(arm)["reward"].mean() for day in days(market, count, seed)])


@each
def test_a_seed_fixes_the_days(market):
    assert np.array_equal(means(market, 1, 3), means(market, 1, 3))
    assert not np.array_equal(means(market, 1, 3), means(market, 1, 3, seed=1))


@each
def test_a_day_has_the_declared_columns_and_its_first_state(market):
    config = Config(id="x", **market.settings())
    (day,) = days(market, 1)
    control, treated = day.play(0), day.play(1)
    assert list(treated) == list(config.columns)
    assert {len(column) for column in treated.values()} == {config.steps}
    assert list(day.state.items()) == [(name, treated[name][0]) for name in config.state]
    for name in config.covariates:
        assert np.array_equal(control[name], treated[name])


@each
def test_a_switch_changes_only_what_follows_it(market):
    (day,) = days(market, 1)
    half = day.steps // 2
    control, mixed = day.play(0)["reward"], day.play(np.arange(day.steps) >= half)["reward"]
    assert np.array_equal(control[:half], mixed[:half])
    assert not np.array_equal(control[half:], mixed[half:])


@each
def test_a_policy_sees_the_state_that_is_logged(market):
    (day,), seen = days(market, 1), []
    trajectory = day.follow(lambda step, state: seen.append(list(state)) or step % 2)
    for place, name in enumerate(market.settings().get("state", [])):
        assert [state[place] for state in seen] == trajectory[name].tolist()
    assert np.array_equal(trajectory["reward"], day.play(np.arange(day.steps) % 2)["reward"])


@pytest.mark.parametrize("market", [Binary(3, 0, 0.8), Continuous(10, 0, 0)], ids=repr)
def test_a_closed_form_truth_matches_simulation(market):
    simulated = simulated_truth(market, 1000)
    assert simulated.se < 0.001
    assert market.truth().effect == pytest.approx(simulated.effect, abs=4 * simulated.se + 1e-9)


@pytest.mark.parametrize("market", [Binary(10, 3), Continuous(10, 0, 3)], ids=repr)
def test_the_bound_is_that_of_each_arms_unexplained_spread(market):
    firsts = [[1, *day.state.values()] for day in days(market, 2000)]
    spreads = [np.linalg.lstsq(firsts, means(market, arm, 2000))[1][0] / 2000 for arm in (0, 1)]
    assert market.bound(50) == pytest.approx(np.sqrt(spreads).sum() ** 2 / 50, rel=0.1)


@pytest.mark.parametrize(("drivers", "authors"), [(25, (12.9, 14.6)), (50, (20.2, 22.5))])
def test_dispatch_agrees_with_the_authors_code(drivers, authors):
    ours = [means(Dispatch(drivers), arm, 200).mean() for arm in (0, 1)]
    assert ours == pytest.approx(authors, rel=0.05)


def test_a_fleet_covers_its_range():
    assert {day.state["drivers"] for day in days(Dispatch("25-30"), 100)} == set(range(25, 31))


def test_a_ride_keeps_its_driver_busy_and_an_order_out_of_reach_expires():
    # From cell 0: a pickup of 2 and a trip of 3, and another order 3 cells away.
    draws = dispatch.Draws(*map(np.array, ([0], [0, 0], [1, 1], [2, 27], [5, 80])))
    day = dispatch.play(draws, np.zeros((21, 81)), lambda step, state: 0)
    assert day["reward"][0] == day["reward"].sum() == 3
    assert day["drivers"][:8].tolist() == [1, 0, 0, 0, 0, 0, 1, 1]
    assert day["orders"][:3].tolist() == [2, 1, 0]


def test_matching_serves_the_most_orders_before_it_saves_distance():
    distance = np.array([[0, 2, 9], [2, 9, 9], [9, 9, 9]])
    assert np.array_equal(match(distance, distance <= 2), [[0, 1], [1, 0]])


def test_a_rides_worth_is_its_discounted_fare_and_where_it_ends():
    values = np.array([[0.0], [0], [0], [10], [0]])
    rides = worth(values, 0, np.array([0, 0]), np.array([3, 5]), np.array([6.0, 5.0]))
    assert rides == pytest.approx([2 * (1 + 0.9 + 0.81) + 7.29, sum(0.9**k for k in range(5))])


def test_the_city_has_its_map_its_shifts_and_a_better_policy():
    assert city.CELLS == 85
    assert (city.DISTANCE == 1).sum(1).max() == 6
    assert city.DISTANCE[np.arange(85), city.HOTSPOT].max() == 1
    (day,) = days(City(), 1)
    trajectory = day.play(0)
    assert trajectory["drivers"][[0, -1]].max() < trajectory["drivers"].max()
    assert 0 < trajectory["reward"].sum() < trajectory["requested"].sum()
    truth = simulated_truth(City(), 20)
    assert truth.effect > 5 * truth.se


def test_a_city_driver_who_refuses_earns_nothing_and_drifts():
    draws = city.draw(np.random.default_rng(0))
    refusing, log = draws._replace(reluctance=np.ones_like(draws.reluctance)), []
    assert not city.play(refusing, np.zeros((21, 85)), lambda *_: 0, log)["reward"].any()
    assert {*np.concatenate([city.DISTANCE[m.origin, m.destination] for m in log])} == {0, 1}


def test_carry_over_fades_by_its_half_life():
    market = CarryOver(lift=0.5, half_life=2)
    run, plain = days(market, 2), days(market, 2)
    next(run).play(1), next(plain).play(0)
    left = next(run).play(0)["reward"] / next(plain).play(0)["reward"] - 1
    assert left[[1, 3, 5]] == pytest.approx([0.25, 0.125, 0.0625], rel=1e-3)


def test_carry_overs_truth_is_the_effect_of_never_switching():
    market = CarryOver(turns_at=16, washout=6)
    control, treated = (
        np.mean([day.play(arm)["reward"][6:] for day in days(market, 200)]) for arm in (0, 1)
    )
    assert treated - control == pytest.approx(market.truth().effect, rel=0.01)
