"""Tables with one row for each period, of a length that fits no day."""

import numpy as np
import pandas as pd
import pytest

import dayflip
from tests.standalone.switchbacks import switchback


def analyze(frame, design="independent", **options):
    return dayflip.analyze(frame, design=design, **{"carryover": 0} | options)


def totalled(hours, length):
    """Rows of so many hours, counted from the first."""
    return hours.groupby(np.arange(len(hours)) // length).agg(
        {"time": "first", "arm": "first", "reward": "sum"}
    )


@pytest.mark.parametrize(("length", "history"), [(7, 31), (36, 41)])
def test_history_that_is_out_of_phase_with_the_test_helps_as_much(length, history):
    hours = switchback(period=f"{length}h", days=42, history=history, lift=0, noise=0.01)
    past, test = hours[hours.arm.isna()], totalled(hours.dropna(), length)
    assert len(past) % length
    # Counted from its own start, history ends in a short row that reaches into the test.
    astray, in_phase = (
        analyze(pd.concat([totalled(rows, length), test]))
        for rows in (past, past.iloc[len(past) % length :])
    )
    assert astray.se < 1.25 * in_phase.se
    assert astray.estimate == pytest.approx(in_phase.estimate, abs=in_phase.se)


def test_missing_rows_widen_the_interval():
    rows = switchback(period="5h", row="5h", days=140, lift=0, noise=0.1)
    whole, holed = analyze(rows), analyze(rows[np.arange(len(rows)) % 4 > 0])
    assert holed.se / whole.se == pytest.approx(np.sqrt(4 / 3), rel=0.12)


def test_a_carryover_may_span_more_periods_than_the_daily_model_has_lags():
    result = analyze(switchback(period="5h", row="5h", days=60), carryover="3d")
    assert result.relative.ci[0] < 0.05 < result.relative.ci[1]


def test_turns_that_repeat_each_week_do_not_lose_the_effect_to_the_weeks_shape():
    hours = switchback("alternating", "7h", days=28, history=28, lift=0.3)
    hours["reward"] *= np.where(hours.time.dt.day_of_week < 5, 1, 0.7)
    hours["reward"] *= 1 + 0.5 * np.sin(2 * np.pi * hours.time.dt.hour / 24)
    relative = analyze(totalled(hours, 7), "alternating").relative
    assert relative.estimate == pytest.approx(0.3, abs=0.01)
    assert relative.ci[0] < 0.3 < relative.ci[1]
