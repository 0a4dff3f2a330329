"""Importance weights, and the estimate and the influence of each episode that they give.

An episode that has ended stays in an absorbing state, with ratio 1 and reward 0. Weights are kept
on a scale of mean 1 at each step, with that scale's logarithm apart, so nothing underflows.
"""

from abc import ABC, abstractmethod

import numpy as np

from dayflip.ope.log import Log, total
from dayflip.stats.arrays import Floats, divide


class Weights(ABC):
    """`rows` × exp(`log_scale` of the step) is the unnormalised weight of a row's outcome."""

    log: Log
    rows: Floats
    log_scale: Floats

    def means(self, outcomes: Floats, normalised: bool) -> Floats:
        """Each step's part of the estimate."""
        layout = self.log.layout
        means = layout.by_step(self.rows, outcomes) / layout.episodes
        if normalised:
            return means
        return np.sign(means) * np.exp(np.log(abs(means)) + self.log_scale)

    def scaled(self, values: Floats, normalised: bool) -> Floats:
        if normalised:
            return values
        return self.log.layout.apply(np.multiply, values.copy(), np.exp(self.log_scale))

    def effective_sizes(self) -> Floats:
        """Kish's effective number of episodes at each step."""
        ended, ended_squares = self._ended()
        sums = self.log.layout.by_step(self.rows) + ended
        return divide(sums**2, self.log.layout.by_step(self.rows, self.rows) + ended_squares)

    @abstractmethod
    def influence(self, outcomes: Floats, means: Floats, normalised: bool) -> Floats:
        """The estimate's derivative in each episode's share of the log, up to a constant."""

    @abstractmethod
    def _ended(self) -> tuple[Floats, Floats]:
        """At each step, the sum and the sum of squares of the ended episodes' weights."""


class Cumulative(Weights):
    """The product of an episode's ratios up to and including each step."""

    def __init__(self, log: Log, ratios: Floats) -> None:
        """`ratios` is overwritten."""
        self.log, layout = log, log.layout
        logs = np.log(ratios, out=ratios)
        before = np.zeros(layout.episodes)
        for span in layout.spans:
            now = logs[span]
            now += before[: len(now)]
            before = now
        # The episodes that end early, shortest first.
        self._early = np.arange(layout.running[-1], layout.episodes)[::-1]
        self._final = logs[layout.starts[layout.lengths[self._early] - 1] + self._early]
        ended = self._log_ended(1)
        peak = np.maximum(np.maximum.reduceat(logs, layout.starts), ended)
        peak[np.isneginf(peak)] = 0
        self.rows = np.exp(layout.apply(np.subtract, logs, peak), out=logs)
        mean = (layout.by_step(self.rows) + np.exp(ended - peak)) / layout.episodes
        mean[mean == 0] = 1
        layout.apply(np.divide, self.rows, mean)
        self.log_scale = peak + np.log(mean)

    def _log_ended(self, power: int) -> Floats:
        sums: Floats = np.logaddexp.accumulate(np.append(-np.inf, power * self._final))
        return sums[self.log.layout.episodes - self.log.layout.running]

    def _ended(self) -> tuple[Floats, Floats]:
        return (
            np.exp(self._log_ended(1) - self.log_scale),
            np.exp(self._log_ended(2) - 2 * self.log_scale),
        )

    def influence(self, outcomes: Floats, means: Floats, normalised: bool) -> Floats:
        layout = self.log.layout
        parts = outcomes.copy()
        if not normalised:
            layout.apply(np.multiply, parts, np.exp(self.log_scale))
            return layout.by_episode(np.multiply(parts, self.rows, out=parts))
        layout.apply(np.subtract, parts, means)
        influence = layout.by_episode(np.multiply(parts, self.rows, out=parts))
        # An ended episode still sits in the denominator of every later step.
        for sign in (1, -1):
            terms = np.log(np.maximum(sign * means, 0)) - self.log_scale
            later = np.logaddexp.accumulate(terms[::-1])[::-1]
            influence[self._early] -= sign * np.exp(
                self._final + later[layout.lengths[self._early]]
            )
        return influence


class Marginal(Weights):
    """w_t(s)·ρ_t, where w_t(s) is the mean of w_{t−1}·ρ_{t−1} over the episodes in state s.

    This is the recursive form of equations 3.4 and 3.5 of Xie et al. As printed, they average the
    whole product of ratios, whose variance still grows exponentially with the step.
    """

    def __init__(self, log: Log, ratios: Floats) -> None:
        self.log, self.ratios = log, ratios
        layout, nodes = log.layout, log.nodes
        self.nodes = np.ones(len(nodes.size))
        self.rows = np.empty(layout.size)
        self._absorbed, self._growth = np.zeros(layout.steps), np.ones(layout.steps)
        flow, absorbed = self.rows[:0], 0.0
        for step, span in enumerate(layout.spans):
            here = nodes.of_row[span]
            if step:
                absorbed += flow[len(here) :].sum()
                part = nodes.span(step)
                arrived = total(here - part.start, flow[: len(here)])
                growth = (arrived.sum() + absorbed) / layout.episodes or 1.0
                self.nodes[part] = arrived / (nodes.size[part] * growth)
                absorbed /= growth
                self._absorbed[step], self._growth[step] = absorbed, growth
            flow = np.multiply(self.nodes.take(here), ratios[span], out=self.rows[span])
        self.log_scale = np.cumsum(np.log(self._growth))

    def _ended(self) -> tuple[Floats, Floats]:
        count = self.log.layout.episodes - self.log.layout.running
        return self._absorbed, divide(self._absorbed**2, count)

    def look_ahead(self, outcomes: Floats, means: Floats | None = None) -> tuple[Floats, Floats]:
        """Each row's outcome plus what follows it, and the weighted mean of that at each node.

        With `means`, what follows is net of the mass that normalising takes from other states.
        """
        layout, nodes = self.log.layout, self.log.nodes
        ahead, values = outcomes.copy(), np.empty(len(nodes.size))
        following, ended = ahead[:0], 0.0
        for step in reversed(range(layout.steps)):
            span, part = layout.spans[step], nodes.span(step)
            here, now = nodes.of_row[span] - part.start, ahead[span]
            now[: len(following)] += following
            now[len(following) :] += ended
            values[part] = total(here, now * self.ratios[span]) / nodes.size[part]
            cost = 0.0 if means is None else means[step]
            following = ((values[part] - cost) / self._growth[step]).take(here)
            ended = (ended - cost) / self._growth[step]
        return ahead, values

    def influence(self, outcomes: Floats, means: Floats, normalised: bool) -> Floats:
        layout, of_row = self.log.layout, self.log.nodes.of_row
        ahead, values = self.look_ahead(
            self.scaled(outcomes, normalised), means if normalised else None
        )
        ahead *= self.rows
        ahead -= (self.nodes * values).take(of_row)
        return layout.by_episode(ahead) + values[of_row[: layout.episodes]]
