import json
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dayflip.experiments.config import Config
from dayflip.experiments.local import LocalExperiment
from dayflip_sim.scenarios import FAULTS, START, STRAINS, World, ordinary


def world(days=28, **options):
    return ordinary(np.random.default_rng(0), days, **options)


def run(world, **changes):
    return replace(world, settings=world.settings | changes).run(np.random.default_rng(1))


def change(experiment, offset, **fields):
    key = experiment.config.markets[0].id, START + timedelta(offset)
    experiment.days[key] = experiment.days[key]._replace(**fields)


def codes(result):
    return [warning.code for warning in result.warnings]


def new_codes(result):
    """Beyond any false alarm that the unchanged world raises."""
    return [code for code in codes(result) if code not in codes(run(world()).ate())]


@pytest.mark.parametrize("days", [1, 2, 3])
def test_scarce_data_is_collecting(days):
    result = run(world(days)).ate()
    assert (result.status, result.estimate, result.sequential.ci) == ("collecting", None, None)
    assert "two observed days" in result.reason


def test_an_arm_that_never_reports_is_collecting_with_a_warning():
    result = run(replace(world(), lost=1.0)).ate()
    assert (result.status, result.days.control, result.days.pending) == ("collecting", 14, 14)
    assert codes(result) == ["overdue", "missing_by_arm"]


@pytest.mark.parametrize("design", ["tmdp", "mdp", "nmdp"])
def test_the_online_estimate_follows_from_the_ledger(design):
    noisy = STRAINS["noisy treatment"](world(40), np.random.default_rng(2))
    experiment = run(noisy, design=design)
    scores = [
        row.predicted.treatment
        - row.predicted.control
        + (row.mean_reward - getattr(row.predicted, row.arm)) / (row.probability - 1 + row.action)
        for row in experiment.analysis().ledger()
        if row.phase == "adaptive"
    ]
    online = experiment.ate().online
    assert (online.estimate, online.days) == (pytest.approx(np.mean(scores)), 32)


def test_the_order_of_the_days_changes_nothing():
    experiment = run(world(history=10))
    expected = experiment.ate()
    for key in reversed(list(experiment.days)):
        experiment.days[key] = experiment.days.pop(key)
    assert experiment.ate() == expected


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-9, 0), (1e12, 0)])
def test_the_units_of_the_reward_change_nothing(scale, shift):
    plain = replace(world(), settings={})
    moved = plain.with_rewards(
        plain.reward * scale + shift, plain.treated["reward"] * scale + shift
    )
    before, after = run(plain).ate(), run(moved).ate()
    assert (after.estimate / scale, after.se / scale) == pytest.approx(
        (before.estimate, before.se), 1e-5
    )


def test_a_constant_reward_has_no_effect():
    flat = np.full(world().reward.shape, 10.1)
    result = run(world().with_rewards(flat, flat)).ate()
    assert (result.estimate, result.sequential.decision) == (
        pytest.approx(0, abs=1e-12),
        "continue",
    )
    assert result.p_value > 0.5
    assert new_codes(result) == []


def test_the_washout_is_left_out():
    base = world()
    spoiled = base.treated["reward"] * np.where(np.arange(8) < 2, 50, 1)
    clean, other = run(base, washout=2), run(base.with_rewards(base.reward, spoiled), washout=2)
    assert other.ate().estimate == clean.ate().estimate


def test_missing_steps_are_filled_and_a_mostly_missing_day_left_out():
    experiment = run(world())
    before = experiment.analysis().ledger()
    for offset, gaps in ((3, slice(1, 4)), (4, slice(0, 5))):
        trajectory = experiment.days["market 0", START + timedelta(offset)].trajectory.copy()
        trajectory[0, gaps] = np.nan
        change(experiment, offset, trajectory=trajectory)
    after, result = experiment.analysis().ledger(), experiment.ate()
    assert (after[3].flags, after[3].mean_reward) == (
        ["filled"],
        pytest.approx(before[3].mean_reward, 0.05),
    )
    assert (after[4].flags, after[4].mean_reward) == (["mostly_missing"], None)
    assert (result.days.left_out, new_codes(result)) == (1, ["mostly_missing"])


def test_the_other_arm_is_analysed_as_assigned_and_flagged():
    experiment = run(world())
    before = experiment.ate()
    change(experiment, 2, ran=1 - experiment.assign(START + timedelta(2)).action)
    after = experiment.ate()
    assert (after.estimate, new_codes(after)) == (before.estimate, ["wrong_arm"])
    assert experiment.analysis().ledger()[2].flags == ["wrong_arm"]


def test_the_result_is_shown_with_and_without_exclusions():
    experiment = run(world())
    before = experiment.ate()
    change(experiment, 9, excluded="outage")
    after = experiment.ate()
    assert before.without_exclusions is None
    assert after.without_exclusions.ci == before.ci != after.ci


def test_the_sequence_waits_for_a_late_day_until_the_deadline():
    experiment = run(world(40))
    timeline = experiment.analysis().timeline()
    assert (timeline[-1].ci, timeline[-1].sequential_ci) == (
        pytest.approx(experiment.ate().ci),
        experiment.ate().sequential.ci,
    )
    change(experiment, 35, trajectory=None)
    waiting = experiment.ate()
    assert waiting.sequential.ci == pytest.approx(timeline[16].sequential_ci, rel=0.02)
    assert waiting.warnings == []
    experiment.assign(START + timedelta(44))
    assert experiment.ate().sequential.ci != waiting.sequential.ci
    assert codes(experiment.ate()) == ["overdue"]


def test_awkward_covariates_cost_little():
    base, rng = world(history=56), np.random.default_rng(3)
    rain = base.control["rain"]
    more = {
        "constant": np.full(rain.shape, 0.1),
        "copy": rain,
        "useless": rng.normal(size=rain.shape),
        "has_gaps": np.where(rng.random(rain.shape) < 0.5, np.nan, rain),
        "absent": np.full(rain.shape, np.nan),
    }
    awkward = run(replace(base, control=base.control | more), covariates=["rain", *more]).ate()
    assert awkward.se < 1.25 * run(base).ate().se < 0.8 * run(base, covariates=[]).ate().se


@pytest.mark.parametrize(
    ("column", "day", "factor"), [("reward", 50, 100), ("reward", 50, 0), ("rain", 60, -9999)]
)
def test_an_absurd_day_of_history_or_of_a_covariate_costs_little(column, day, factor):
    clean, spoiled = world(history=56), world(history=56)
    spoiled.control[column][0, day] *= factor
    assert run(spoiled).ate().se < 1.2 * run(clean).ate().se


def test_rare_events_neither_tilt_the_draws_nor_look_like_outliers():
    rng, results, tilted = np.random.default_rng(10), [], []
    for _ in range(100):
        events = {"reward": rng.poisson(0.15 / 24, (1, 42, 24)).astype(float)}
        experiment = World(events, events).run(rng)
        results.append(experiment.ate())
        tilted += [abs(row.probability - 0.5) > 0.1 for row in experiment.analysis().ledger()]
    assert np.mean(tilted) < 0.1
    assert sum(result.p_value < 0.05 for result in results) <= 10
    assert sum(bool(result.warnings) for result in results) <= 10


def test_an_outage_reported_as_zeros_is_an_outlying_day():
    outage = world()
    outage.reward[0, 9] = outage.treated["reward"][0, 9] = 0
    assert new_codes(run(outage).ate()) == ["outlying_day"]


def test_a_market_outside_the_pool_is_named():
    experiment = run(world(markets=2))
    for offset in range(26):
        del experiment.days["market 1", START + timedelta(offset)]
    assert experiment.ate().weighting.endswith("two observed days: market 1.")


def test_markets_are_pooled_by_their_days_whatever_their_size():
    storms = STRAINS["storms"](world(markets=12), np.random.default_rng(4))
    storms.control["reward"][0] = storms.treated["reward"][0] = 0
    experiment = run(storms)
    for offset in range(14):
        del experiment.days["market 1", START + timedelta(offset)]
    result = experiment.ate()
    assert [market.weight for market in result.markets[:2]] == pytest.approx([28 / 322, 14 / 322])
    assert result.estimate == pytest.approx(
        sum(one.weight * one.estimate for one in result.markets)
    )
    assert result.relative.ci[0] < 0.05 < result.relative.ci[1]
    assert result.allocation is None
    assert experiment.ate(market="market 3").ci == result.markets[3].ci


def test_a_shared_storm_is_predicted_from_the_other_markets():
    storms = STRAINS["storms"](world(markets=6, history=28), np.random.default_rng(5))
    experiment = run(storms)
    together = experiment.ate(market="market 5").se
    for key in [key for key in experiment.days if key[0] != "market 5"]:
        del experiment.days[key]
    assert together < 0.6 * experiment.ate(market="market 5").se


def test_a_ratio_is_that_of_the_totals():
    counts = STRAINS["ratio"](world(100), np.random.default_rng(6))
    control, treated = (counts.mean("trips", arm) / counts.mean("requests", arm) for arm in (0, 1))
    (metric,) = run(counts).ate().metrics
    assert metric.baseline == pytest.approx(control, abs=0.005)
    assert metric.estimate == pytest.approx(treated - control, abs=3 * metric.se)
    assert metric.se < 0.01


def test_the_interval_covers_with_few_days():
    """Each bar is about three Monte Carlo errors below 95%. benchmarks/coverage.py has more."""
    rng, covered = np.random.default_rng(7), {}
    for name in ("skewed", "level shift", "unusual days", "fading"):
        for days in [6, 8, 14] * 80:
            strained = STRAINS[name](ordinary(rng, days), rng)
            low, high = strained.run(rng).analysis().measures.reward.estimate().interval(0.95)
            covered.setdefault(name, []).append(low <= strained.effect <= high)
    rates = np.mean(list(covered.values()), axis=1)
    assert 0.93 <= rates.mean() <= 0.98
    assert rates.min() >= 0.91


@pytest.mark.parametrize("code", FAULTS)
def test_a_planted_fault_is_found(code):
    rng = np.random.default_rng(8)
    results = [FAULTS[code](ordinary(rng, 42), rng).run(rng).ate() for _ in range(15)]
    assert sum(code in codes(result) for result in results) >= 12


def test_healthy_experiments_with_uneven_probabilities_are_rarely_warned():
    rng = np.random.default_rng(9)
    worlds = (STRAINS["noisy treatment"](ordinary(rng, 28), rng) for _ in range(100))
    assert sum(bool(noisy.run(rng).ate().warnings) for noisy in worlds) <= 10


NUMBERS = st.sampled_from([0, 1, -1, 0.1, 1e18, -1e18, 1e-29, 5e-324, 1e9, np.nan])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    values=arrays(float, (2, 14, 4, 3), elements=NUMBERS | st.floats(-1e6, 1e6)),
    design=st.sampled_from(["tmdp", "mdp", "nmdp"]),
    markets=st.integers(1, 2),
    paired=st.booleans(),
)
def test_any_accepted_numbers_give_finite_answers(values, design, markets, paired):
    experiment = LocalExperiment(
        Config(
            id="x",
            steps=3,
            seed=0,
            burn_in=1,
            design=design,
            paired=paired,
            state=["s"],
            covariates=["c"],
            markets=[{"id": str(number)} for number in range(markets)],
            metrics=[{"id": "m", "per": "s", "margin": 0.1}],
        )
    )
    for market, offset in np.ndindex(markets, 14):
        day, columns = START + timedelta(offset), values[market, offset]
        experiment.assign(day, {"s": np.nan_to_num(columns[1, 0])}, str(market))
        experiment.observe(day, dict(zip(["reward", *"scm"], columns, strict=True)), str(market))
    analysis = experiment.analysis()
    records = [analysis.result(), analysis.profiles(), *analysis.ledger(), *analysis.timeline()]
    assert json.dumps([record.model_dump() for record in records], allow_nan=False, default=str)


@pytest.mark.parametrize(("closed_before", "bound"), [(0, 0.3), (4, 0.6)])
def test_a_freak_day_is_discounted_further_if_the_history_has_some(closed_before, bound):
    experiment = run(world(history=56))
    for offset in [9, *range(-3, -56, -15)][: 1 + closed_before]:
        sent = experiment.days[experiment.config.markets[0].id, START + timedelta(offset)]
        change(
            experiment,
            offset,
            trajectory=sent.trajectory * [[0.2], *[[1]] * (len(sent.trajectory) - 1)],
        )
    reward = experiment.analysis().measures.reward.estimate()
    unbiased = reward.clusters.mean(reward.scores)
    assert abs(reward.mean.value - unbiased.value) / unbiased.se == pytest.approx(bound, abs=0.01)
    assert reward.mean.se >= 0.8 * unbiased.se
