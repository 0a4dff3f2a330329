import numpy as np
import pytest
from numpy.testing import assert_allclose

from dayflip.stats.gaussian import Variances, Window, forward, left_out
from dayflip.stats.outcome import predict
from dayflip.stats.scores import Draws, pair_partner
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
    return terms, outcome, Draws(action, np.full(days, 0.5), live, pair, live)


def kriged(covariance, outcome, action, seen, row):
    """The textbook prediction under control, and the effect, from the rows `seen`."""
    design = np.column_stack([np.ones(len(action)), action])[seen]
    inverse = np.linalg.inv(covariance[np.ix_(seen, seen)])
    beta = np.linalg.solve(design.T @ inverse @ design, design.T @ inverse @ outcome[seen])
    return beta[0] + covariance[row, seen] @ inverse @ (outcome[seen] - design @ beta), beta[1]


def test_closed_forms_equal_refitting_for_every_pair():
    terms, outcome, draws = market(np.random.default_rng(0), 21)
    noise = np.array([1.0, 3.0])
    lag = np.abs(terms.days[:, None] - terms.days)
    covariance = np.diag(noise[draws.action])
    for memory, columns, owner in terms.groups:
        decay = np.exp(-lag / memory) if memory else lag == 0
        covariance += decay * (columns @ np.diag(terms.prior[owner]) @ columns.T)
    factor = Window(terms).factor(Variances(terms.prior, noise), draws.action)
    arguments = factor, outcome, draws.action, pair_partner(draws.pair)
    for forecast, sees in ((left_out(*arguments)[0], np.not_equal), (forward(*arguments), np.less)):
        for row in range(2, 21):
            seen = np.flatnonzero(sees(draws.pair, draws.pair[row]))
            expected = kriged(covariance, outcome, draws.action, seen, row)
            assert_allclose([forecast.control[row], forecast.effect[row]], expected, rtol=1e-5)


@pytest.mark.parametrize(("days", "history"), [(14, 0), (41, 21), (260, 0)])
def test_a_pair_changes_neither_its_own_predictions_nor_earlier_forward_ones(days, history):
    terms, outcome, draws = market(np.random.default_rng(1), days, history)
    own = draws.pair == draws.pair[days - 5]
    before = predict(terms, outcome, draws)
    after = predict(terms, outcome + 30 * own, draws._replace(action=draws.action ^ own))
    assert_allclose(np.array(after.left_out)[:, own], np.array(before.left_out)[:, own], atol=1e-6)
    assert not np.allclose(after.left_out.control[~own], before.left_out.control[~own])
    upto = (draws.pair <= draws.pair[days - 5]) & (draws.pair > 0)
    assert_allclose(np.array(after.forward)[:, upto], np.array(before.forward)[:, upto], atol=1e-6)
    assert_allclose(after.weight[own], before.weight[own], rtol=0.1)


@pytest.mark.parametrize("days", [60, 500])
def test_a_covariate_is_predicted_away(days):
    terms, outcome, draws = market(np.random.default_rng(2), days)
    made = predict(terms, outcome, draws)
    for (control, effect, _), rows in (
        (made.left_out, slice(0, None)),
        (made.forward, slice(30, None)),
    ):
        assert (outcome - control - effect * draws.action)[rows].std() < 0.45 < outcome.std() / 3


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
