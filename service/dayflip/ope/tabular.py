"""Tabular marginalized importance sampling: the target run through each step's own transitions."""

import numpy as np

from dayflip.ope.log import Log, total
from dayflip.ope.tables import ActionTable, Averaged
from dayflip.ope.weights import Marginal
from dayflip.stats.arrays import Floats, divide


class Tabular(Marginal):
    """Marginal weights in which each action's observed frequency stands for its propensity.

    Rows of one (step, state, action) count in proportion to their ratios, so that a propensity
    that depends on more than the state cannot confound the result. The target's mass on an action
    not logged at that step and state goes to its other actions there, pro rata, or to the logged
    ones if it has no others. `unvisited` is that mass at each node.
    """

    def __init__(self, log: Log, ratios: Floats, target: ActionTable, by_node: Averaged) -> None:
        nodes, cells = log.nodes, log.cells
        sums = total(cells.of_row, ratios)
        shares = by_node.values[by_node.rows[cells.node], cells.action] * (sums > 0)
        covered = total(cells.node, shares)
        factors = divide(shares * nodes.size[cells.node], covered[cells.node] * sums)
        observed = ratios * factors.take(cells.of_row)
        observed[(covered == 0).take(nodes.of_row)] = 1
        super().__init__(log, observed)
        self.unvisited: Floats = np.maximum(1 - covered, 0)
        self._target, self._covered, self._usable = target, covered, shares > 0

    def influence(self, outcomes: Floats, means: Floats, normalised: bool) -> Floats:
        layout, nodes, cells = self.log.layout, self.log.nodes, self.log.cells
        parts, values = self.look_ahead(outcomes)
        cell_values = cells.mean(parts, self.ratios)
        parts -= cell_values.take(cells.of_row)
        parts *= self.rows
        if not self._target.by_state:
            # The target's mean probabilities at a node are themselves estimated from its rows.
            gains = np.zeros((len(values), self._target.width))
            gains[cells.node, cells.action] = (cell_values - values[cells.node]) * self._usable
            gains *= divide(self.nodes, self._covered)[:, None]
            for chances, gain in zip(self._target.columns(), gains.T, strict=True):
                parts += chances * gain.take(nodes.of_row)
        return layout.by_episode(parts) + values[nodes.of_row[: layout.episodes]]
