"""Designs compared over a grid of settings."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import gmean

from dayflip.errors import InvalidError
from dayflip_sim.designs import DESIGNS, PAPER_DESIGNS, RunEstimate, Setting
from dayflip_sim.environments.base import Truth
from dayflip_sim.montecarlo import Figure, replicate
from dayflip_sim.published import PUBLISHED
from dayflip_sim.replay import Replay
from dayflip_sim.report import plot, print_table


class Score(NamedTuple):
    mse: Figure
    bias: Figure
    coverage: Figure

    @classmethod
    def of(cls, estimates: Sequence[RunEstimate], truth: float) -> "Score":
        error, low, high = (np.array(estimates) - truth).T
        return cls(Figure.of(error**2), Figure.of(error), Figure.of((low <= 0) & (high >= 0)))

    def cells(self) -> list[str]:
        places = _places(self.mse.value)
        return [f"{self.mse:.{places}f}", f"{self.bias:+.3f}", f"{self.coverage:.3f}"]


class Row(NamedTuple):
    labels: Mapping[str, str]
    setting: Setting
    truth: Truth
    scores: dict[str, Score]

    @property
    def bound(self) -> float | None:
        return self.setting.environment.bound(self.setting.days)


def compare(
    settings: Sequence[tuple[Mapping[str, str], Setting]],
    designs: Sequence[str],
    runs: int,
    seed: int = 0,
    workers: int | None = None,
) -> list[Row]:
    """Run every design in every labelled setting. In a setting, all meet the same days."""
    for _, setting in settings:
        if setting.days < 2 * (setting.burn_in or 2) + 2:
            raise InvalidError(
                f"{setting.days} days leave fewer than two after the burn-in.", "burn_in"
            )
        if setting.environment.settings().get("washout") and PAPER_DESIGNS.keys() & designs:
            raise InvalidError("The paper's designs have no washout; set it to 0.", "washout")
        if setting.period != "1d" and (daily := [one for one in designs if one != "dayflip"]):
            raise InvalidError(f"The design {daily[0]} takes no period; set it to 1d.", "period")
        setting.config()  # Refused here, and not in a worker, if the market does not allow it.
    jobs = [
        (f"{setting.environment} {setting.days}", partial(DESIGNS[design], setting))
        for _, setting in settings
        for design in designs
    ]
    estimates = iter(replicate(jobs, runs, seed, workers))
    truths = {one: one.truth() for one in {setting.environment for _, setting in settings}}
    rows = []
    for labels, setting in settings:
        truth = truths[setting.environment]
        scores = {design: Score.of(next(estimates), truth.effect) for design in designs}
        rows.append(Row(labels, setting, truth, scores))
    return rows


def print_rows(title: str, rows: Sequence[Row]) -> None:
    lines = [
        [
            *row.labels.values(),
            f"{row.truth.effect:.3f}",
            design,
            *score.cells(),
            _paper(row, design),
        ]
        for row in rows
        for design, score in row.scores.items()
    ]
    header = [*rows[0].labels, "Truth", "Design", "MSE", "Bias", "Coverage", "Paper"]
    _print_filled(title, header, lines)


def print_wide(title: str, rows: Sequence[Row]) -> None:
    """One line a setting, as the paper lays out its tables."""

    def cell(row: Row, design: str) -> str:
        mse, paper = row.scores[design].mse.value, _paper(row, design)
        return f"{mse:.{_places(mse)}f}" + f" ({paper})" * bool(paper)

    lines = [
        [
            *row.labels.values(),
            f"{row.bound:.{_places(row.bound)}f}" if row.bound else "",
            *(cell(row, design) for design in row.scores),
        ]
        for row in rows
    ]
    header = [*rows[0].labels, "Bound", *rows[0].scores]
    _print_filled(f"{title}. MSE, with the paper's in brackets", header, lines)


def print_summary(rows: Sequence[Row]) -> None:
    """Each design over all settings: geometric means of its MSE, and means of the rest."""
    lines = []
    for design in rows[0].scores:
        mse, bias, coverage = np.array([row.scores[design] for row in rows]).transpose(1, 2, 0)
        error = float(np.linalg.norm(mse[1] / mse[0])) / len(rows)
        bounds = [row.bound for row in rows]
        papers = [PUBLISHED.get((row.setting, design)) for row in rows]
        cells = [design]
        for yardsticks in ([1.0] * len(rows), bounds, papers):
            ratio = float(gmean(mse[0] / np.array(yardsticks, float))) if all(yardsticks) else 0
            cells.append(f"{Figure(ratio, ratio * error):.{_places(ratio)}f}" if ratio else "")
        for (values, errors), spec in ((bias, "+.3f"), (coverage, ".3f")):
            cells.append(
                f"{Figure(values.mean(), float(np.linalg.norm(errors)) / len(rows)):{spec}}"
            )
        lines.append(cells)
    header = ["Design", "MSE", "÷ bound", "÷ paper", "Bias", "Coverage"]
    _print_filled(f"Over the {len(rows)} settings (MSE by its geometric mean)", header, lines)


def plot_rows(path: Path, title: str, rows: Sequence[Row]) -> None:
    places = [", ".join(map(" ".join, row.labels.items())) for row in rows]
    plot(
        path,
        title,
        places,
        {name: [row.scores[name].mse for row in rows] for name in rows[0].scores},
    )


def check_replays(
    replays: Sequence[Replay], runs: int, seed: int, workers: int | None, path: Path | None
) -> None:
    """Print, and plot to `path`, how the relative effect fares at each length of one series."""
    lines, errors = [], []
    results = replicate([(f"replay {one.days}", one.run) for one in replays], runs, seed, workers)
    for one, result in zip(replays, results, strict=True):
        if len(estimates := [estimate for estimate in result if estimate]) < 2:
            raise InvalidError(
                f"Replays of {one.days} days give no relative effect: too many days are missing,"
                " or the reward's mean is too close to zero."
            )
        score = Score.of(estimates, 100 * one.lift)
        margin = np.median([(high - low) / 2 for _, low, high in estimates])
        lost = runs - len(estimates)
        lines.append([str(one.days), *score.cells(), f"± {margin:.1f}", str(lost or "")])
        errors.append(score.mse)
    title = f"A {100 * replays[0].lift:g}% lift, {runs} runs, in percentage points"
    header = ["Days", "MSE", "Bias", "Coverage", "Median interval", "Runs with no interval"]
    _print_filled(title, header, lines)
    if path:
        plot(path, title, [f"{one.days} days" for one in replays], {"dayflip": errors})


def _paper(row: Row, design: str) -> str:
    mse = PUBLISHED.get((row.setting, design))
    return "" if mse is None else f"{mse:.3f}"


def _places(value: float) -> int:
    """Decimal places that show about three digits."""
    return int(np.clip(2 - np.floor(np.log10(value or 1)), 0, 4))


def _print_filled(title: str, header: list[str], lines: list[list[str]]) -> None:
    kept = [place for place in range(len(header)) if any(line[place] for line in lines)]
    header, *lines = ([line[place] for place in kept] for line in [header, *lines])
    print_table(title, header, lines)
