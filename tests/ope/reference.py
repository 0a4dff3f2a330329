"""A random decision process with a known value, and the estimators written out as plain loops."""

from collections import defaultdict

import numpy as np


class World:
    """Time-varying moves and rewards. After each step the episode ends with chance `stop`."""

    def __init__(self, seed, states=3, actions=2, steps=5, stop=0.0):
        rng = np.random.default_rng(seed)
        self.steps, self.stop = steps, stop
        self.moves = rng.dirichlet(np.ones(states), (steps, states, actions))
        self.means = rng.normal(1, 1, (steps, states, actions))
        self.logging, self.target, self.other = rng.dirichlet([6] * actions, (3, states))

    def q(self, policy, gamma=1.0):
        q, value = np.empty_like(self.means), np.zeros(len(policy))
        for step in reversed(range(self.steps)):
            q[step] = self.means[step] + gamma * (1 - self.stop) * self.moves[step] @ value
            value = (policy * q[step]).sum(axis=1)
        return q

    def truth(self, policy, gamma=1.0):
        return (policy * self.q(policy, gamma)[0]).sum(axis=1).mean()

    def log(self, episodes, seed=0):
        """Padded arrays and their lengths."""
        rng = np.random.default_rng([1, seed])

        def draw(chances):
            return (rng.random((episodes, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)

        state, rows = rng.integers(len(self.target), size=episodes), []
        for step in range(self.steps):
            action = draw(self.logging[state])
            reward = self.means[step, state, action] + rng.normal(size=episodes)
            rows.append((state, action, reward, self.logging[state, action]))
            state = draw(self.moves[step, state, action])
        names = ("states", "actions", "rewards", "propensities")
        log = {name: np.transpose([row[i] for row in rows]) for i, name in enumerate(names)}
        lengths = rng.geometric(self.stop, episodes) if self.stop else np.full(episodes, self.steps)
        return log | {"lengths": np.minimum(lengths, self.steps)}


def ragged(log):
    """The same log as lists of lists."""
    return {
        name: [row[:length].tolist() for row, length in zip(rows, log["lengths"], strict=True)]
        for name, rows in log.items()
        if name != "lengths"
    }


def estimate(name, log, target, q, gamma, shares=None, average_rewards=False):
    """Equations 3.1 to 3.3. `target` and `q` are by step, and `shares` weighs the episodes."""
    episodes, steps = log["states"].shape
    shares = np.ones(episodes) / episodes if shares is None else shares / shares.sum()
    live = np.arange(steps) < log["lengths"][:, None]
    states, actions = np.where(live, log["states"], -1), np.where(live, log["actions"], 0)
    rewards = log["rewards"] * live

    def logged(values):
        return np.take_along_axis(values, actions[..., None], 2)[..., 0]

    ratios = np.where(live, logged(target) / log["propensities"], 1)
    if name == "tmis":
        return _tabular(states, actions, rewards, ratios, target, gamma, shares)
    q = q * live[..., None] * name.endswith("dr")
    values = np.column_stack([(q * target).sum(axis=2), np.zeros(episodes)])
    marginal, normalised = "m" in name, name.startswith("w")

    def mean_among(groups, numbers):
        return np.array(
            [np.average(numbers[groups == g], weights=shares[groups == g]) for g in groups]
        )

    weights, result = np.ones(episodes), shares @ values[:, 0]
    for t in range(steps):
        reward = rewards[:, t]
        if marginal:
            weights = mean_among(states[:, t], weights)
            weights /= shares @ weights if normalised else 1
            if average_rewards:
                reward = mean_among(states[:, t] * 100 + actions[:, t], reward)
        weights = weights * ratios[:, t]
        scale = shares @ weights if normalised and not marginal else 1
        outcome = reward + gamma * values[:, t + 1] - logged(q)[:, t]
        result += gamma**t * (shares * weights) @ outcome / scale
    return result


def _tabular(states, actions, rewards, ratios, target, gamma, shares):
    """Push the state distribution through each step's estimated moves."""
    following = np.column_stack([states[:, 1:], np.full(len(states), -1)])
    mass, result = {s: shares[states[:, 0] == s].sum() for s in set(states[:, 0])}, 0.0
    for t in range(states.shape[1]):
        arriving = defaultdict(float)
        for state in set(mass) - {-1}:
            here = states[:, t] == state
            policy = np.average(target[here, t], axis=0, weights=shares[here])
            seen = np.unique(actions[here, t])
            for action in seen:
                cell = (here & (actions[:, t] == action)) * shares * ratios[:, t]
                flow = mass[state] * policy[action] / policy[seen].sum() * cell / cell.sum()
                result += gamma**t * flow @ rewards[:, t]
                for episode in np.flatnonzero(flow):
                    arriving[following[episode, t]] += flow[episode]
        mass = arriving
    return result
