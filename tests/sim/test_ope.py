import numpy as np
import pytest
from click.testing import CliRunner

from dayflip import ope
from dayflip.cli.main import main
from dayflip_sim.ope import mountain_car, tables
from dayflip_sim.ope.domains import ModelFail, ModelWin


@pytest.mark.parametrize("domain", [ModelWin(4), ModelWin(3), ModelFail(4), ModelFail(3)])
def test_plain_importance_sampling_finds_the_closed_form_truth(domain):
    found = ope.evaluate(**domain.log(40_000, np.random.default_rng(0)), estimators="is").best
    assert found.value == pytest.approx(domain.truth(), abs=4 * found.se)
    assert found.se < 0.015


def test_modelwin_reaches_its_bound_and_covers():
    (row,) = tables.run(tables.STUDIES["modelwin"], [16], runs=300, seed=0, workers=1)
    assert row.bound == pytest.approx(np.sqrt(0.653 * 16 / 1024), rel=1e-3)
    for name in ("w-mis", "w-mdr", "tmis"):
        assert row.rmse[name].value == pytest.approx(row.bound, abs=3 * row.rmse[name].se)
    assert row.coverage.value == pytest.approx(0.95, abs=0.038)


def test_modelfail_needs_the_recursive_weights():
    (row,) = tables.run(tables.STUDIES["modelfail"], [64], runs=40, seed=0, workers=1)
    assert row.rmse["w-mis"].value == pytest.approx(0.172, abs=3 * row.rmse["w-mis"].se)
    assert row.rmse["as printed"].value > 2
    assert row.rmse["recommended"].value < 0.001


def test_mountain_car_is_scored_within_the_interval(monkeypatch):
    monkeypatch.setattr(mountain_car, "TRUTH_STARTS", 20_000)
    car, rng = mountain_car.MountainCar(), np.random.default_rng(0)
    log = car.log(1024, rng)
    idle = mountain_car.drive(mountain_car.Cars(1024, rng), np.full_like(log["target"], 1 / 3))
    assert log["lengths"].mean() < idle[2].mean() - 15
    found = ope.evaluate(**log).best
    assert found.value == pytest.approx(car.truth(), abs=3 * found.se)
    assert car.bound(1024) == pytest.approx(found.se, rel=0.15)


def test_the_study_prints_the_papers_figures_beside_ours(tmp_path):
    plot = tmp_path / "rmse.svg"
    arguments = f"study ope modelwin dispatch --size 8 --runs 3 --workers 1 --plot {plot}"
    result = CliRunner().invoke(main, arguments.split())
    assert result.exit_code == 0, result.output
    for words in ("Table 1", "(0.075)", "Table 2", "(0.156)", "difference in means"):
        assert words in result.output
    assert "<svg" in plot.read_text()
