"""The check of a declared design against the arms in the data."""

import numpy as np
import pytest

from dayflip.errors import InvalidError
from dayflip.standalone.designs import check_design
from dayflip.standalone.periods import Schedule
from tests.standalone.switchbacks import NAMES, draw

DESIGNS = ["independent", "balanced", "stratified", "alternating"]
MONDAY = 20458 * 1440


def refusal(design, *markets, period=120):
    """The message, or None if the design is accepted."""
    schedule = Schedule([None] * len(markets), period, period, [MONDAY] * len(markets), [*markets])
    try:
        check_design(schedule, design, list(NAMES[: max(map(max, markets)) + 1]))
    except InvalidError as error:
        return error.detail
    return None


@pytest.mark.parametrize("design", DESIGNS)
def test_genuine_schedules_are_almost_never_refused(design):
    rng, refused = np.random.default_rng(1), []
    for _ in range(250):
        period, arms = rng.choice([60, 160, 420, 1440, 2160]), rng.choice([2, 2, 3, 6])
        count, markets = arms * rng.choice([6, 11, 50, 170]), rng.choice([1, 1, 4])
        minutes = np.arange(count) * period
        ways = [None, minutes // 1440, minutes // 1440 % 7, minutes % 1440, minutes % 1440 > 600]
        ways = [way for way in ways if way is None or arms * len(np.unique(way)) <= count / 2]
        strata = ways[rng.integers(len(ways))]
        drawn = [draw(design, count, rng, arms, strata) for _ in range(markets)]
        drawn = drawn[:1] * markets if rng.random() < 0.3 else drawn
        gaps = (rng.random((markets, count)) < 0.1) & (rng.random() < 0.3)
        refused.append(refusal(design, *np.where(gaps, -1, drawn), period=period))
    assert len(list(filter(None, refused))) <= 1, list(filter(None, refused))


@pytest.mark.parametrize(
    ("real", "declared"),
    [
        *(("independent", other) for other in DESIGNS[1:]),
        *(("alternating", other) for other in DESIGNS[:3]),
        ("balanced", "independent"),
        ("balanced", "alternating"),
        ("stratified", "independent"),
        ("stratified", "alternating"),
    ],
)
@pytest.mark.parametrize("arms", [2, 3])
def test_a_mismatch_is_refused_with_the_likely_design(real, declared, arms):
    rng = np.random.default_rng(2)
    # One balanced market could be luck, but eight cannot. Alternating markets share one rhythm.
    markets = [draw(real, 336, rng, arms) for _ in range(8)]
    assert f"The likely design is {real}" in refusal(declared, *markets)


def test_unequal_shares_and_a_daily_restart_are_genuine():
    rng = np.random.default_rng(3)
    assert refusal("independent", (rng.random(336) < 0.2).astype(int)) is None
    restarts = (np.arange(12) + rng.integers(2, size=(28, 1))).ravel() % 2
    assert refusal("alternating", restarts) is None
    assert "likely design is alternating" in refusal("independent", restarts)


@pytest.mark.parametrize("design", DESIGNS)
def test_a_schedule_that_was_not_drawn_as_declared_fits_no_design(design):
    rng, index = np.random.default_rng(4), np.arange(672)
    drawn = draw(design, len(index), rng)
    assert "likely `period` is 6h" in refusal(design, np.repeat(drawn, 3))
    assert "set `start`" in refusal(design, np.where(index < 336, 0, drawn))
    for share in (np.where(index % 12 < 6, 0.75, 0.25), np.linspace(0.1, 0.9, len(index))):
        assert "none of the designs" in refusal(design, (rng.random(len(index)) < share) * 1)


def test_a_short_balanced_test_may_alternate_by_luck():
    """Of the 924 orders of twelve periods two do, and of the 3,432 of fourteen also two."""
    assert refusal("balanced", np.arange(12) % 2, period=1440) is None
    assert "likely design is alternating" in refusal("balanced", np.arange(14) % 2, period=1440)


def test_days_around_a_daily_test_must_not_pass_as_part_of_it():
    drawn = draw("balanced", 28, np.random.default_rng(5))
    for days, edge in (np.r_[[0] * 28, drawn], "opens"), (np.r_[drawn, [1] * 28], "closes"):
        assert f"{edge} with a longer run" in refusal("independent", days, period=1440)
