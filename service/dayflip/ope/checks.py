"""Signs in the log that an estimate should not be trusted."""

from typing import NamedTuple

import numpy as np

from dayflip.ope.log import Log, rank
from dayflip.ope.tables import ActionTable
from dayflip.ope.tabular import Tabular
from dayflip.stats.arrays import Floats, divide

# An action's absence from a state is no accident if the target would have taken it this often.
EXPECTED_VISITS = 5
# How much of an action's trace is left a step later, in the searches for a short and a long memory.
MEMORIES = (0.5, 1.0)


class Gaps(NamedTuple):
    """For each node, the target's mass on actions never logged in that state, at any step.

    `telling` is the part that a thinly visited state does not explain.
    """

    every: Floats
    telling: Floats


def gaps(log: Log, target: ActionTable) -> Gaps | None:
    """None if the log has every action in every state."""
    labels, pairs = rank(log.given.states, int(log.given.states.max()) + 1)
    pairs *= target.width
    pairs += log.given.actions
    logged = np.bincount(pairs, minlength=len(labels) * target.width).reshape(len(labels), -1)
    if logged.all():
        return None
    states = np.searchsorted(labels, log.nodes.state)
    policy = target.averaged(states.take(log.nodes.of_row), labels)
    absent = policy.values[policy.rows] * (logged == 0)
    expected = absent * logged.sum(axis=1, keepdims=True)
    telling = absent * ((expected >= EXPECTED_VISITS) | ~logged.any(axis=0))
    return Gaps(absent.sum(axis=1)[states], telling.sum(axis=1)[states])


def mean_ratio(ratios: Floats) -> tuple[float, float]:
    """The mean ratio and its z-score. Right propensities and full support give a mean of 1."""
    mean = float(ratios.mean())
    variance = max(float(np.einsum("i,i->", ratios, ratios)) / len(ratios) - mean**2, 0)
    # A mean of 1 would need at least this variance. Without it, a rare large ratio that happens
    # to be missing would look like proof.
    variance += (mean - 1) ** 2
    return mean, (mean - 1) / np.sqrt(variance / len(ratios)) if variance else 0.0


def memory(tabular: Tabular, ratios: Floats, rewards: Floats) -> tuple[float, float]:
    """The first-order bias from states that hide part of the past, and its z-score.

    If the state is Markov, then among the rows of one step, state and action, how well the
    earlier actions suited the target says nothing about what follows. This is that covariance.
    """
    layout, cells = tabular.log.layout, tabular.log.cells
    surprises = tabular.look_ahead(rewards)[0]
    surprises -= cells.mean(surprises).take(cells.of_row)
    trace, found = np.empty(layout.size), []
    for kept in MEMORIES:
        carried = np.zeros(layout.episodes)
        for span in layout.spans:
            trace[span] = carried[: span.stop - span.start]
            carried = kept * trace[span] + (ratios[span] - 1)
        trace -= cells.mean(trace).take(cells.of_row)
        trace *= surprises
        bias = float(trace.sum()) / layout.episodes
        # Centring within a cell of m rows hides 1/m of the variance.
        trace *= np.sqrt(divide(cells.size, cells.size - 1)).take(cells.of_row)
        se = float(np.linalg.norm(layout.by_episode(trace))) / layout.episodes
        found.append((bias, bias / se if se else 0.0))
    return max(found, key=lambda each: abs(each[1]))
