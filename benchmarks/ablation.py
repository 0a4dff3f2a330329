"""What each term of the daily outcome model is worth, on real series.

python benchmarks/ablation.py FILE[:COUNTRY]... [--runs 60]

A run takes 28 real days, after 56 of history, and lifts the treated days by 5%. Every variant gets
the same days and draws. A cell is the change in the estimate's variance when the term is left out,
so a term pays where it is positive. The last rows give the history in other units, or none of it.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.stats import gmean

from dayflip.analysis.measures import Measures
from dayflip.design.periods import rhythm_of
from dayflip.planning.past import Past
from dayflip.stats import terms
from dayflip.tables.history import read_history
from dayflip.tables.layout import HistoryOptions
from dayflip.tables.table import read_table
from dayflip_sim.montecarlo import replicate
from dayflip_sim.report import print_table

DAYS, HISTORY, LIFT = 28, 56, 0.05
ABSENT = 1e-9
UNITS = {
    f"history's {name} × {factor:g}": (columns, factor)
    for name, columns in {"reward": slice(1), "covariates": slice(1, None)}.items()
    for factor in (1.1, 2, 100, 0.01)
}
# A term that is there for changes of unit too small to be noticed, or converted exactly.
REPAIRS = {"history's covariates × 2": "slope after history"}
# A single market of whole days without state has no use for these.
TERMS = [name for name in terms.PRIORS if not name.startswith(("first state", "other ", "time of"))]


def variance(panel):
    """The squared standard error, which is far steadier from run to run than the squared error."""
    estimate = Measures(panel).reward.estimate()
    return (estimate.mean.se / estimate.baseline.value) ** 2


def run(past: Past, rng: np.random.Generator) -> dict[str, float]:
    start = int(rng.integers(HISTORY, len(past) - DAYS + 1))
    panel = past.replay(rhythm_of(past.setup), start, rng, days=DAYS, history=HISTORY, lift=LIFT)
    found = {"whole": variance(panel)}
    for name in TERMS:
        with patch.dict(terms.PRIORS, {name: ABSENT}):
            found[name] = variance(replace(panel))
    found["country"] = variance(replace(panel, setup=past.under(country=None).setup))
    found["history"] = variance(panel.take(panel.live))
    for name, (columns, factor) in UNITS.items():
        values = panel.values.copy()
        values[~panel.live, columns] *= factor
        found[name] = variance(replace(panel, values=values))
        if name in REPAIRS:
            with patch.dict(terms.PRIORS, {REPAIRS[name]: ABSENT}):
                found[f"{name}, and {REPAIRS[name]}"] = variance(replace(panel, values=values))
    return found


def read(argument: str) -> tuple[str, Past]:
    path, _, country = argument.partition(":")
    setup, series, _ = read_history(read_table(Path(path)), HistoryOptions())
    return Path(path).stem, Past.of(setup, series).under(carryover="0", country=country or None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--runs", type=int, default=60)
    options = parser.parse_args()
    jobs = [(name, partial(run, past)) for name, past in map(read, options.files)]
    results = replicate(jobs, options.runs)
    means = {
        name: [np.mean([one[name] for one in runs]) for runs in results] for name in results[0][0]
    }
    whole = np.array(means.pop("whole"))
    print_table(
        f"Change in variance, {options.runs} runs",
        ["Left out or changed", *(name for name, _ in jobs), "All"],
        [
            [name, *(f"{ratio - 1:+.1%}" for ratio in [*(own / whole), gmean(own / whole)])]
            for name, own in means.items()
        ],
    )
