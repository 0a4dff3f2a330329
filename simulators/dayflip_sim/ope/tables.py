"""Tables 1 to 5 of Xie et al., run again with the estimators that dayflip serves."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dayflip import ope
from dayflip.stats.arrays import Floats, divide
from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.ope import published
from dayflip_sim.ope.domains import Domain, Logged, ModelFail, ModelWin
from dayflip_sim.ope.mountain_car import MountainCar
from dayflip_sim.report import print_table

# The paper does not give its sample size. Its figures match this one.
EPISODES = 1024
NAMES = (*ope.ESTIMATORS, "recommended", "as printed")


class Study(NamedTuple):
    """`setting` turns a size, which is a horizon or a number of episodes, into what to run."""

    title: str
    axis: str
    paper: Mapping[int, Sequence[float]]
    setting: Callable[[int], tuple[Domain, int]]
    relative_title: str | None = None


STUDIES = {
    "modelwin": Study(
        "Table 1: RMSE on ModelWin",
        "Horizon",
        published.MODEL_WIN,
        lambda size: (ModelWin(size), EPISODES),
        "Table 2: relative RMSE on ModelWin",
    ),
    "modelfail": Study(
        "Table 3: RMSE on ModelFail",
        "Horizon",
        published.MODEL_FAIL,
        lambda size: (ModelFail(size), EPISODES),
        "Table 4: relative RMSE on ModelFail",
    ),
    "mountain-car": Study(
        "Table 5: RMSE on Mountain Car",
        "Episodes",
        published.MOUNTAIN_CAR,
        lambda size: (MountainCar(), size),
    ),
}


class Row(NamedTuple):
    """`coverage` and `warned` are the recommended estimator's."""

    size: int
    truth: float
    bound: float
    rmse: dict[str, Figure]
    coverage: Figure
    warned: float


def run(study: Study, sizes: Sequence[int], runs: int, seed: int, workers: int | None) -> list[Row]:
    settings = [study.setting(size) for size in sizes]
    jobs = [
        (f"{study.title} {size}", partial(_one_run, *setting))
        for size, setting in zip(sizes, settings, strict=True)
    ]
    rows = []
    outcomes = replicate(jobs, runs, seed, workers)
    for size, (domain, episodes), outcome in zip(sizes, settings, outcomes, strict=True):
        *values, low, high, warned = np.transpose(outcome)
        truth = domain.truth()
        rmse = {name: root_mean_square(v - truth) for name, v in zip(NAMES, values, strict=True)}
        covered = Figure.of((low <= truth) & (truth <= high))
        rows.append(Row(size, truth, domain.bound(episodes), rmse, covered, warned.mean()))
    return rows


def root_mean_square(errors: Floats) -> Figure:
    mse = Figure.of(errors**2)
    return Figure(mse.value**0.5, mse.se / (2 * mse.value**0.5) if mse.value else 0.0)


def _one_run(domain: Domain, episodes: int, rng: np.random.Generator) -> list[float]:
    log = domain.log(episodes, rng)
    results = ope.evaluate(**log)
    values = [estimate.value for estimate in (*results.values(), results.best)]
    return [*values, as_printed(log), *results.best.ci, bool(results.best.warnings)]


def as_printed(log: Logged) -> float:
    """W-MIS with equation 3.5 as printed: the whole product of ratios, averaged within a state."""
    states, (episodes, steps) = log["states"], log["states"].shape
    live = np.arange(steps) < log.get("lengths", np.full(episodes, steps))[:, None]
    ratios = np.where(live, log["target"][states, log["actions"]] / log["propensities"], 1)
    weighted = live * ratios * log["rewards"]
    products, value = np.ones(episodes), 0.0
    # State 0 stands for an episode that has ended.
    for here, ratio, reward in zip((live * (states + 1)).T, ratios.T, weighted.T, strict=True):
        value += divide(np.bincount(here, products), np.bincount(here))[here] @ reward / episodes
        products *= ratio
        products /= products.mean()
    return value


def show(study: Study, rows: Sequence[Row], runs: int) -> None:
    def table(title: str, scale: Callable[[Row], float]) -> None:
        lines = []
        for row in rows:
            paper = dict(zip(published.COLUMNS, study.paper.get(row.size, ()), strict=False))
            cells = [
                _figure(row.rmse[name].value / scale(row))
                + (f" ({_figure(paper[name] / scale(row))})" if name in paper else "")
                for name in ope.ESTIMATORS
            ]
            lines.append([str(row.size), *cells])
        header = [study.axis, *ope.ESTIMATORS]
        print_table(f"{title}, {runs} runs; the paper's in brackets", header, lines)

    table(study.title, lambda row: 1.0)
    if study.relative_title:
        table(study.relative_title, lambda row: abs(row.truth))
    print_table(
        "The recommended estimator, and w-mis with the weights as printed",
        [study.axis, "Truth", "Lower bound", "RMSE", "Coverage", "Warned", "As printed"],
        (
            [
                str(row.size),
                f"{row.truth:.4g}",
                _figure(row.bound),
                " ± ".join(map(_figure, row.rmse["recommended"])),
                f"{row.coverage:.1%}",
                f"{row.warned:.0%}",
                _figure(row.rmse["as printed"].value),
            ]
            for row in rows
        ),
    )


def _figure(value: float) -> str:
    """Three decimals, as in the paper, without false precision in a large figure."""
    return f"{value:.3f}" if value < 1 else f"{value:.2f}" if value < 10 else f"{value:.0f}"
