"""Stops, dropped arms, mistaken days, and that the server and memory follow the same rules."""

from datetime import UTC, datetime, time, timedelta

import numpy as np
import pandas as pd
import pytest

from dayflip.errors import ConflictError, DayflipError, InvalidError
from dayflip.experiments import assigning, lifecycle, observing, reading
from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
from dayflip.experiments.observing import Report
from tests.markets import assert_problem, columns, day, settings

ARMS = ["a", "b", "c"]


def at(number, hour=0.0):
    return datetime.combine(day(number), time(), UTC) + timedelta(hours=hour)


class Live(LocalExperiment):
    """Its clock stands at `time`, at first 07:00 on day 0."""

    def __init__(self, **more):
        self.time = at(0, 7)
        super().__init__(Config(**settings(carryover="0", **more)), lambda: self.time)

    def served(self, first, last):
        periods = self.schedule(day(first), day(last)).periods
        return [(one.arm, one.enrolled) for one in periods]

    def history(self, first, last):
        return self.add_history((day(n), columns(n)) for n in range(first, last + 1))


@pytest.mark.parametrize(("immediate", "cut"), [(False, 8), (True, 7)])
@pytest.mark.parametrize("drawn_ahead", [False, True])
def test_a_stop_within_a_day_of_short_periods(immediate, cut, drawn_ahead):
    live = Live(steps=24, period="4h")
    before = live.assign()
    if drawn_ahead:
        live.schedule(day(1), day(2))
    live.stop(immediate=immediate)
    assert [one.cut_at for one in live.days.values()] == [cut, *[0, 0] * drawn_ahead]
    last, after = live.assign(at=at(0, cut - 0.01)), live.assign(at=at(0, cut))
    assert (last.arm, last.enrolled, last.ends_at) == (before.arm, True, at(0, cut))
    assert (after.arm, after.enrolled, after.ends_at) == ("control", False, at(1))
    assert live.served(1, 3) == [("control", False)] * 3


def test_an_immediate_stop_after_the_last_step_ends_the_serving_but_cuts_nothing():
    live = Live(step_minutes=60)
    live.assign()
    live.stop(immediate=True, serve="treatment")
    assert [live.assign(at=at(0, hour)).enrolled for hour in (6.9, 7)] == [True, False]
    assert (live.assign(day(0)).arm, live.days["default", day(0)].cut_at) == ("treatment", None)


@pytest.mark.parametrize(("hour", "pending"), [(3, 0), (17, 1)])
def test_a_day_that_was_cut_is_awaited_if_enough_of_it_ran(hour, pending):
    live = Live(steps=24, period="1h")
    live.time = at(0, hour)
    live.schedule(day(0), day(1))
    live.stop()
    assert live.ate().days.pending == pending


def test_a_stop_lets_a_long_period_finish():
    live = Live(period="3d")
    arm = live.assign(day(-1)).arm
    live.stop()
    assert live.served(-1, 2) == [(arm, True), ("control", False)]


def test_a_stop_spares_the_day_that_a_simulation_of_the_future_is_running():
    live = Live()
    live.schedule(day(50), day(53))
    for number in (50, 51):
        live.observe(day(number), columns(number))
    live.stop()
    assert [one.cut_at for one in live.days.values()] == [None, None, None, 0]


@pytest.mark.parametrize("back", [{"serve": "a"}, {"immediate": True}])
def test_a_rollout_serves_the_winner_until_it_is_turned_back(back):
    live = Live(arms=ARMS)
    today = live.assign()
    live.stop(serve="c")
    live.stop(reason="Stopping again does not undo it.")
    assert live.served(0, 1) == [(today.arm, True), ("c", False)]
    live.time = at(9)
    live.stop(**back)
    assert live.assign().arm == "a"
    # The experiment was long over, so its last day ran whole.
    assert (live.assign(day(0)), live.info().stop_kind) == (today, "at_boundary")


def test_turning_a_rollout_back_also_ends_the_period_in_hand():
    live = Live(arms=ARMS)
    live.assign()
    with pytest.raises(InvalidError, match="no arm 'd'"):
        live.stop(serve="d")
    live.stop(serve="b")
    live.stop(serve="a")
    assert (live.assign().arm, live.assign().enrolled) == ("a", False)


@pytest.mark.parametrize("period", ["6h", "1d", "2d"])
@pytest.mark.parametrize("change", [{"dropped": ["b"]}, {"arms": ["a", "c"]}])
def test_a_dropped_arm_is_served_no_more_and_the_others_keep_their_periods(period, change):
    live = Live(arms=ARMS, period=period)
    live.time = at(0)
    before = live.schedule(day(0), day(6)).days
    live.amend("It breaks checkout.", **change)
    for was, now in zip(before, live.schedule(day(0), day(6)).days, strict=True):
        assert now.actions == [0 if action == 1 else action for action in was.actions]
    flags = ["dropped" in row.flags for row in live.analysis().ledger()]
    assert flags == [1 in one.actions for one in before]
    assert set(live.served(7, 11)) <= {("a", True), ("a", False), ("c", True)}
    assert set(live.served(12, 60)) == {("a", True), ("c", True)}
    assert live.assign(at=at(12)).probabilities == {"a": 0.5, "b": 0, "c": 0.5}
    with pytest.raises(ConflictError, match="cannot come back"):
        live.amend("Fixed.", dropped=[])
    with pytest.raises(InvalidError, match="was dropped"):
        live.stop(serve="b")


@pytest.mark.parametrize("period", ["6h", "1d", "2d"])
def test_days_that_a_dropped_arm_did_not_run_do_not_dilute_its_effect(period):
    live, rng = Live(arms=ARMS, period=period), np.random.default_rng(0)
    live.schedule(day(-24), day(23))
    for number in range(-24, 24):
        if number == 0:
            live.amend("It does harm.", dropped=["b"])
        [ran] = live.schedule(day(number), day(number)).days
        effects = np.array([0, -5, 2])[ran.actions]
        live.observe(day(number), {"reward": rng.normal(20 + effects, 0.1)})
    for arm, truth in zip(live.ate().arms, [-5, 2], strict=True):
        assert arm.estimate == pytest.approx(truth, abs=0.2)
        assert arm.se < 0.2


@pytest.mark.parametrize("launch", [0, 5, 40])
def test_history_padded_into_the_future_is_left_out_of_a_live_experiment(launch):
    live = Live()
    assert live.history(-10, 26).future == 26
    live.time = at(launch, 8)
    assert live.assign().enrolled
    assert live.ate().days.history == (11 if launch else 10)


def test_an_experiment_on_future_dates_keeps_its_history():
    live = Live()
    live.history(10, 26)
    with pytest.raises(ConflictError, match="withdraw"):
        live.assign(day(20))
    live.assign(day(27))
    assert live.ate().days.history == 17


@pytest.mark.parametrize(("first", "kept"), [(-10, 11), (300, 0)])
def test_history_in_the_future_does_not_block_a_launch_next_week(first, kept):
    live = Live()
    live.history(first, first + 36)
    assert live.assign(day(7)).enrolled
    assert live.ate().days.history == kept


def test_real_values_replace_the_padding_that_held_their_place():
    live = Live()
    live.history(-3, 5)
    live.time = at(3)
    assert live.add_history([(day(2), columns(40))]).revised == 1
    with pytest.raises(ConflictError, match="revise"):
        live.add_history([(day(2), columns(41))])


def test_a_withdrawn_day_is_gone_but_cannot_be_drawn_anew():
    clean, live = Live(paired=False), Live(paired=False)
    for one in (clean, live):
        one.assign(day(-60))
    stray = live.assign(day(300))
    live.observe(day(300), columns(300))
    live.withdraw(day(300), "A slip in the year.")
    for one in (clean, live):
        for number in range(-60, 0):
            one.observe(day(number), columns(number, one.assign(day(number)).action))
    same = {"estimate", "ci", "days", "verdict", "allocation"}
    assert live.ate().model_dump(include=same) == clean.ate().model_dump(include=same)
    assert "Withdrew" in live.ate().amendments[0].changes[0]
    with pytest.raises(ConflictError, match="was withdrawn"):
        live.observe(day(300), columns(300))
    assert live.assign(day(300)) == stray != clean.assign(day(300))


def test_in_memory_a_day_may_be_written_as_the_client_takes_it():
    experiment = LocalExperiment(Config(**settings(timezone="America/New_York")))
    first = experiment.assign(pd.Timestamp(day(0)))
    assert (first.day, experiment.assign(at=f"{day(1)}T02:00Z")) == (day(0), first)
    assert experiment.observe(f"{day(1)}T02:00Z", columns(0)).stored == 1
    assert experiment.observe(np.datetime64(day(0)), columns(0)).unchanged == 1
    with pytest.raises(InvalidError, match="needs a time zone"):
        experiment.assign(at=str(day(0)))


def test_withdrawing_over_http(any_server):
    client, http = any_server.client, any_server.http

    def withdraw(number):
        return http.post(
            f"/experiments/pricing/days/{day(number)}/withdraw", json={"reason": "Slip"}
        )

    client.create(settings())
    client.add_history("pricing", [(day(n), columns(n)) for n in (-40, 9)])
    gone = withdraw(9).json()
    assert (gone["withdrawn"], gone["trajectory"]) == (True, None)
    assert (gone["revisions"][0]["trajectory"], withdraw(9).json()) == (columns(9), gone)
    # A trial call would bar all later history.
    trial = client.assign("pricing", day(-30))
    withdraw(-30)
    assert client.ledger("pricing") == []
    assert client.add_history("pricing", [(day(n), columns(n)) for n in (-30, -1)]).stored == 2
    with pytest.raises(ConflictError, match="runs to"):
        client.assign("pricing", day(-30))
    withdraw(-30), withdraw(-1)
    assert client.assign("pricing", day(-30)) == trial
    assert_problem(withdraw(5), 404, "day")
    assert [entry.action for entry in client.audit("pricing")].count("withdraw") == 4


def test_periods_over_http(any_server):
    http = any_server.http
    markets = [{"id": "nyc", "timezone": "America/New_York"}, {"id": "paris"}]
    any_server.client.create(settings(period="6h", carryover="0", arms=ARMS, markets=markets))

    def assign(**body):
        return http.post("/assign", json={"experiment": "pricing", "market": "nyc", **body})

    span = {"from": str(day(0)), "to": str(day(1))}
    schedule = http.post("/experiments/pricing/schedule", json=span).json()
    assert [one["market"] for one in schedule["days"]] == ["nyc", "paris"] * 2
    for period in schedule["periods"]:
        assert (
            assign(at=period["starts_at"], market=period["market"]).json().items() >= period.items()
        )
    both = http.post("/experiments/pricing/assign", json={"at": "2026-01-06T02:00:00Z"}).json()
    assert [one["day"] for one in both["assignments"]] == [str(day(0)), str(day(1))]
    ledger = any_server.client.ledger("pricing")
    assert [row.actions for row in ledger] == [one["actions"] for one in schedule["days"]]
    for number in (0, 5):
        assert_problem(assign(day=str(day(number))), 422, "day", "schedule")
    for bad in ("2026-01-05T10:00", 1767600000, "0001-01-01T00:00+05:00"):
        assert_problem(assign(at=bad), 422, "at")
    assert_problem(assign(at="2026-01-05T10:00Z", day=str(day(0))), 422, "at", "not both")
    for serve in ("c", "a"):
        http.post("/experiments/pricing/stop", json={"serve": serve, "immediate": True})
        assert assign().json()["arm"] == serve


def test_the_period_that_auto_chose_outlasts_an_amendment(any_server):
    client = any_server.client
    client.create(settings(steps=24, period="auto", carryover="0"))
    client.add_history("pricing", [(day(n), columns(n, steps=24)) for n in range(-28, 0)])
    assert client.experiment("pricing").period_in_force is None
    first = client.schedule("pricing", day(0), day(0))
    chosen = client.experiment("pricing").period_in_force
    assert client.amend("pricing", "It lingers.", carryover="3d").period_in_force == chosen
    assert len(client.schedule("pricing", day(1), day(1)).periods) == len(first.periods) > 1
    assert client.ate("pricing").period == chosen


class Served:
    """The calls of `LocalExperiment`, made on a database."""

    def __init__(self, database, config):
        self.on = database, config.id
        lifecycle.create(database, config, "local")

    def add_history(self, days):
        return observing.record(*self.on, [Report(*one) for one in days], "local", kind="history")

    def assign(self, at):
        return assigning.assign(*self.on, {("default", at.date()): None}, at)[0]

    def schedule(self, first, last):
        return assigning.schedule(*self.on, first, last)

    def observe(self, day, columns, revise):
        return observing.record(*self.on, [Report(day, columns)], "local", revise=revise)

    def exclude(self, day, reason):
        observing.set_excluded(*self.on, None, day, "local", excluded=True, reason=reason)

    def withdraw(self, day, reason):
        observing.withdraw(*self.on, None, day, "local", reason=reason)

    def amend(self, reason, **changes):
        lifecycle.amend(*self.on, "local", changes, reason=reason)

    def stop(self, **options):
        lifecycle.stop(*self.on, "local", **options)


def script(rng):
    """Days in order, and among them calls on any date, of which many are refused."""
    yield "add_history", {"days": [(day(n), columns(n)) for n in range(-8, 0)]}
    for number in range(36):
        yield "assign", {"at": at(number, 13)}
        yield "observe", {"day": day(number), "columns": columns(number), "revise": False}
        other = int(rng.integers(-10, number + 4))
        values = columns(other + int(rng.integers(2))) | {"tips": [1, 2, 3, other]}
        calls = [
            ("assign", {"at": at(other, 2)}),
            ("schedule", {"first": day(other), "last": day(other + 2)}),
            ("observe", {"day": day(other), "columns": values, "revise": bool(number % 2)}),
            ("add_history", {"days": [(day(other), values)]}),
            ("exclude", {"day": day(other), "reason": "Outage"}),
            ("withdraw", {"day": day(other), "reason": "Slip"}),
        ]
        yield from (calls[index] for index in rng.choice(6, 2, p=[0.2, 0.1, 0.4, 0.1, 0.1, 0.1]))
        if number == 20:
            yield "amend", {"reason": "More", "metrics": [{"id": "tips"}], "dropped": ["b"]}
        if number in (32, 34):
            yield "stop", {"immediate": number == 34, "serve": "c"}


def outcome(experiment, method, arguments):
    try:
        return getattr(experiment, method)(**arguments)
    except DayflipError as error:
        return type(error), error.detail


@pytest.mark.parametrize("period", ["12h", "1d", "2d"])
def test_one_script_has_the_same_outcomes_in_memory_and_on_a_database(database, period):
    config = Config(**settings(period=period, carryover="0", arms=ARMS, burn_in=2))
    local, served, refused = LocalExperiment(config), Served(database, config), 0
    for call in script(np.random.default_rng(0)):
        expected = outcome(local, *call)
        assert outcome(served, *call) == expected, call
        refused += isinstance(expected, tuple)
    assert refused > 10
    ours, theirs = local.snapshot(), reading.snapshot(database, "pricing")
    assert list(ours.analysis().ledger()) == list(theirs.analysis().ledger())
    np.testing.assert_array_equal(ours.learned["default"].flat(), theirs.learned["default"].flat())
    first, second = (one.analysis().result() for one in (ours, theirs))
    assert first.estimate is not None
    assert first.model_dump(exclude={"amendments"}) == second.model_dump(exclude={"amendments"})


@pytest.mark.parametrize(("period", "length"), [("3d", 3), ("60h", 2)])
@pytest.mark.parametrize("stopped", [False, True])
def test_a_long_period_need_only_be_asked_for_once(database, period, length, stopped):
    lifecycle.create(database, Config(**settings(period=period, carryover="0")), "test")
    [first] = assigning.assign(database, "pricing", {("default", day(0)): None}, at(0))
    if stopped:
        lifecycle.stop(database, "pricing", "test")
    reports = [Report(day(number), columns(number)) for number in range(length + 1)]
    with pytest.raises(ConflictError, match=f"{day(length)} .* never assigned"):
        observing.record(database, "pricing", reports, "test")
    assert len(reading.snapshot(database, "pricing").days) == 1
    receipt = observing.record(database, "pricing", reports[:-1], "test", kind="either")
    assert (receipt.stored, receipt.history) == (length, 0)
    ledger = reading.snapshot(database, "pricing").analysis().ledger()
    assert [(row.actions, row.flags) for row in ledger] == [([first.action] * 4, [])] * length
