"""The cross-fitted Q model of the doubly robust estimators."""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from dayflip.ope.log import Log, rank, total
from dayflip.ope.tables import ActionTable, Averaged
from dayflip.stats.arrays import Floats, Ints, divide

FOLDS = 4
# How many observations a coarser estimate counts for when a finer one is shrunk toward it.
SHRINKAGE = 5
# Pooling visits every distinct transition at every step. Past this many visits, or one for each
# row of a larger log, it is left out, which keeps the cost linear.
POOLING_BUDGET = 20_000_000


def cross_fit(
    log: Log, target: ActionTable, by_node: Averaged, gamma: float
) -> tuple[Floats, Floats]:
    """Fitted Q evaluation, backward from the last step, with each episode's own fold left out.

    Returns each episode's V(s₀), and each row's r + γ·V(s′) − Q(s, a).

    A step's table starts from a model that pools all steps, and is corrected by the mean error at
    that step: overall, by action, by state, and by both. Well-visited cells thus get their own
    means, and thin ones borrow.
    """
    layout, nodes = log.layout, log.nodes
    fold = layout.order % FOLDS
    training = (fold != np.arange(FOLDS)[:, None]).astype(float)
    actions, errors = log.actions, log.rewards
    given = None if target.by_state else layout.pack(np.arange(layout.size))
    following, own_values = np.zeros((FOLDS, 0)), np.zeros(0)
    priors = _pooled(log, target, fold, gamma)
    for step, prior in zip(reversed(range(layout.steps)), priors, strict=True):
        span, part = layout.spans[step], nodes.span(step)
        here = nodes.of_row[span] - part.start
        running, shape = len(here), (FOLDS, part.stop - part.start, target.width)
        size = shape[1] * shape[2]
        cell = here * target.width + actions[span]
        own = fold[:running] * size + cell

        outcomes = training[:, :running] * errors[span]
        outcomes[:, : following.shape[1]] += following * training[:, : following.shape[1]]
        sums = np.array([total(cell, each, size) for each in outcomes]).reshape(shape)
        held_out = np.bincount(own, minlength=FOLDS * size).reshape(shape)
        table = _refined(prior, sums, held_out.sum(axis=0) - held_out)

        values = np.einsum("ksa,sa->ks", table, by_node.values[by_node.rows[part]])
        errors[span] -= table.take(own)
        errors[span][: len(own_values)] += gamma * own_values
        own_nodes = fold[:running] * shape[1] + here
        if given is None:
            own_values = values.take(own_nodes)
        else:
            rows = table.reshape(-1, target.width).take(own_nodes, axis=0)
            own_values = np.einsum("ij,ij->i", rows, target.values.take(given[span], axis=0))
        following = (gamma * values).take(here, axis=1)
    return own_values, errors


def _refined(table: Floats, sums: Floats, counts: Ints) -> Floats:
    errors = (sums - counts * table).sum(axis=(1, 2), keepdims=True)
    table = table + divide(errors, counts.sum(axis=(1, 2), keepdims=True))
    for axis in ((1,), (2,), ()):
        errors = (sums - counts * table).sum(axis=axis, keepdims=True)
        table = table + errors / (counts.sum(axis=axis, keepdims=True) + SHRINKAGE)
    return table


class Moves(NamedTuple):
    """The distinct transitions, with how often each fold's training episodes made them, and for
    what total reward. States are renumbered from 0, and the number after the last is the end.
    """

    pair: Ints
    arrival: Ints
    times: Floats
    rewards: Floats


def _moves(log: Log, states: Ints, count: int, width: int, fold: Ints, most: int) -> Moves | None:
    """None if there are more than `most`. The last step shows no transition, so it is left out."""
    layout, known = log.layout, int(log.layout.starts[-1])
    keys = np.full(layout.size, count)
    keys[layout.continued()] = states[layout.episodes :]
    keys += (states * width + log.actions) * (count + 1)
    keys, move = rank(keys[:known], count * width * (count + 1))
    if len(keys) > most:
        return None
    move += np.concatenate([fold[:running] for running in layout.running[:-1]]) * len(keys)
    held_out = (
        np.bincount(move, values, FOLDS * len(keys)).reshape(FOLDS, -1)
        for values in (None, log.rewards[:known])
    )
    return Moves(*np.divmod(keys, count + 1), *(1.0 * each.sum(axis=0) - each for each in held_out))


def _pooled(log: Log, target: ActionTable, fold: Ints, gamma: float) -> Iterator[Floats]:
    """From the last step back, each fold's Q at the step's nodes if all steps were alike."""
    layout, nodes = log.layout, log.nodes
    labels, node_states = rank(nodes.state, int(nodes.state.max()) + 1)
    count, width = len(labels), target.width
    pairs, most = count * width, max(POOLING_BUDGET, layout.size) // layout.steps
    moves = None
    if layout.steps > 1 and pairs <= most:
        moves = _moves(log, node_states.take(nodes.of_row), count, width, fold, most)
    if moves is None:
        yield from repeat(np.zeros((1, 1, 1)), layout.steps)
        return
    policy = target.averaged(node_states.take(nodes.of_row), labels)
    index = (np.arange(FOLDS)[:, None] * pairs + moves.pair).ravel()

    def by_pair(values: Floats) -> Floats:
        return total(index, values.ravel(), FOLDS * pairs).reshape(FOLDS, count, width)

    counts, chances = by_pair(moves.times), policy.values[policy.rows]
    visits = counts.sum(axis=2)
    unseen, all_visits = visits == 0, visits.sum(axis=1)
    values = np.zeros((FOLDS, count + 1))
    for step in reversed(range(layout.steps)):
        sums = by_pair(moves.rewards + moves.times * (gamma * values).take(moves.arrival, axis=1))
        by_state = np.einsum("ksa->ks", sums)
        overall = divide(by_state.sum(axis=1), all_visits)
        by_state = divide(by_state, visits) + unseen * overall[:, None]
        table = (sums + by_state[:, :, None]) / (counts + 1)
        values[:, :count] = np.einsum("ksa,sa->ks", table, chances)
        yield table.take(node_states[nodes.span(step)], axis=1)
