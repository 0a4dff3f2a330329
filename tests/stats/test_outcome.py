from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dayflip.stats import gaussian
from dayflip.stats.blocks import Blocks, Forecast
from dayflip.stats.outcome import Question, predict
from dayflip.stats.scores import Draws
from dayflip.stats.shocks import other_markets_shock
from dayflip.stats.terms import day_terms

FIRST = 739_700


def market(rng, days, history=0):
    """Terms, daily means and draws, where rain costs 3 a unit and the effect is 2."""
    dates = FIRST + np.delete(np.arange(days + 1), 5)
    pair, live = (dates - FIRST) // 2, np.arange(days) >= history
    action = (rng.integers(0, 2, pair.max() + 1)[pair] ^ dates % 2) * live
    rain = rng.exponential(size=(days, 1, 4))
    outcome = 50 + 2 * action - 3 * rain.mean((1, 2)) + rng.normal(0, 0.3, days)
    terms = day_terms(dates, np.ones((days, 4)), rain, np.empty((days, 0)))
    half = np.full((days, 2), 0.5)
    return terms, outcome, Draws(action, half, dates, pair, -1.0 * live, live & False, live)


def residuals(terms, outcome, draws):
    """Left-out and forward residuals and (control, effect) predictions, from the scores."""
    made = predict(terms, [Question(outcome, draws.action[:, None, None] * 1.0)], draws)
    scores = np.array(made.answers[0])[:, 0]
    # The score of the arm that did not run is its prediction.
    other = np.take_along_axis(scores, 1 - draws.action[None, None], 1)[:, 0]
    own = np.take_along_axis(scores, draws.action[None, None], 1)[:, 0]
    missed = own - outcome
    effect = (outcome - missed - other) * (2 * draws.action - 1)
    return missed, np.array([outcome - missed - effect * draws.action, effect]), made.weight


def kriged(covariance, outcome, action, seen, row):
    """The textbook prediction under control, and the effect, from the rows `seen`."""
    design = np.column_stack([np.ones(len(action)), action])[seen]
    inverse = np.linalg.inv(covariance[np.ix_(seen, seen)])
    beta = np.linalg.solve(design.T @ inverse @ design, design.T @ inverse @ outcome[seen])
    return beta[0] + covariance[np.ix_(row, seen)] @ inverse @ (
        outcome[seen] - design @ beta
    ), beta[1]


@pytest.mark.parametrize("lag", [0, 2])
def test_closed_forms_equal_refitting_for_every_window(lag):
    terms, outcome, draws = market(np.random.default_rng(0), 21)
    noise = np.array([1.0, 3.0])
    apart = np.abs(terms.days[:, None] - terms.days)
    covariance = np.diag(noise[draws.action])
    for memory, columns, owner in terms.groups:
        decay = np.exp(-apart / memory) if memory else apart == 0
        covariance += decay * (columns @ np.diag(terms.prior[owner]) @ columns.T)
    variances = gaussian.Variances(terms.prior, noise)
    factor = gaussian.DayKernel(terms).factor(variances, draws.action)
    data = np.column_stack([np.ones(21), draws.action, outcome])
    windows = Blocks(terms.days, draws, lag).windows[2:]
    for errors, sees in (
        (gaussian.left_out(gaussian.precision_of(factor), data, windows)[0], np.not_equal),
        (gaussian.forward(factor, data, windows), np.less),
    ):
        for window, beta, missed in zip(
            windows, *gaussian.regress(errors, np.zeros(2)), strict=True
        ):
            rows = window[window >= 0]
            seen = np.flatnonzero(sees(np.arange(21)[:, None], rows).all(1))
            control, effect = kriged(covariance, outcome, draws.action, seen, rows)
            expected = outcome[rows] - control - effect * draws.action[rows]
            assert_allclose([beta[1], *missed[: len(rows)]], [effect, *expected], atol=1e-5)


@pytest.mark.parametrize(("days", "history"), [(14, 0), (41, 21), (260, 0)])
def test_a_pair_changes_neither_its_own_predictions_nor_earlier_forward_ones(days, history):
    terms, outcome, draws = market(np.random.default_rng(1), days, history)
    own = draws.block == draws.block[days - 5]
    _, before, weight = residuals(terms, outcome, draws)
    flipped = draws._replace(action=draws.action ^ own)
    _, after, weight_after = residuals(terms, outcome + 30 * own, flipped)
    assert_allclose(after[..., own], before[..., own], atol=1e-6)
    assert not np.allclose(after[0, 0, ~own], before[0, 0, ~own])
    earlier = (draws.block < draws.block[days - 5]) & draws.live
    assert_allclose(after[:, 1, earlier], before[:, 1, earlier], atol=1e-6)
    assert_allclose(weight_after[own], weight[own], rtol=0.1)


@pytest.mark.parametrize("days", [60, 500])
def test_a_covariate_is_predicted_away(days):
    terms, outcome, draws = market(np.random.default_rng(2), days)
    left_out, forward = residuals(terms, outcome, draws)[0]
    assert max(left_out.std(), forward[30:].std()) < 0.45 < outcome.std() / 3


@pytest.mark.parametrize(("period", "paired"), [(1, True), (1, False), (2, True), (3, False)])
def test_over_all_draws_a_wrong_model_is_corrected_at_every_lag(period, paired):
    """The model knows of no effect at all. The truth is 3 on the day and -1 the day after."""
    dates = np.arange(6 * period)
    noise, means = np.random.default_rng(5).normal(size=len(dates)), []
    for coins in product((0, 1), repeat=3 if paired else 6):
        action = np.repeat([(a, 1 - a) for a in coins] if paired else coins, period)
        live, half = dates >= 0, np.full((len(dates), 2), 0.5)
        draws = Draws(
            action, half, dates // period, dates // (2 * period), -1.0 * paired * live, ~live, live
        )
        exposure = np.column_stack([action, np.append(0, action[:-1])])
        outcome, blocks = noise + exposure @ [3, -1], Blocks(dates, draws, 1)
        nothing = Forecast(np.zeros((3, 2)), outcome[blocks.windows] * (blocks.windows >= 0))
        scores = blocks.scores(outcome, exposure[..., None], nothing)
        means.append((scores[:, 1] - scores[:, 0]).mean(1))
    # Nothing carries into the first day.
    assert_allclose(np.mean(means, 0), [3, 3 - (1 - 1 / len(dates))])


def test_the_other_markets_give_nearly_the_best_linear_prediction_of_a_shock():
    """Whatever their sizes and effects, and with one that is all noise."""
    rng = np.random.default_rng(3)
    untreated = 2 * rng.normal(size=2000) * (np.arange(6) < 5)[:, None] + rng.normal(size=(6, 2000))
    action = rng.integers(2, size=untreated.shape)
    shocks = other_markets_shock(
        np.geomspace(1, 1000, 6)[:, None] * (untreated + 5 * action), action
    )
    left = [
        np.var(own - np.polyval(np.polyfit(shock, own, 1), shock))
        for own, shock in zip(untreated[:5], shocks, strict=False)
    ]
    assert_allclose(left, 1 + 1 / (4 + 1 / 4), rtol=0.12)


def test_a_markets_shock_uses_nothing_of_its_own():
    rng = np.random.default_rng(4)
    outcome, action = rng.normal(size=30) + rng.normal(size=(4, 30)), rng.integers(2, size=(4, 30))
    before = other_markets_shock(outcome, action)
    outcome[0], action[0] = rng.normal(size=30), 1 - action[0]
    same = np.isclose(other_markets_shock(outcome, action), before).all(1)
    assert same.tolist() == [True, False, False, False]
