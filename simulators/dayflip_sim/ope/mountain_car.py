"""Mountain Car (Singh and Sutton 1996), with softmax policies on a Q-learned table."""

from copy import copy
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from dayflip.stats.arrays import Floats, Ints
from dayflip_sim.ope.domains import Logged

HORIZON, ACTIONS = 100, 3
LEFT, GOAL, TOP_SPEED = -1.2, 0.5, 0.07
TARGET_TEMPERATURE, LOGGING_TEMPERATURE = 1.0, 0.75
# A state is position·2⁶ and velocity·2⁸, rounded: −77 to 32, and −18 to 18.
POSITIONS, VELOCITIES = 110, 37
STATES = POSITIONS * VELOCITIES
LEARNING_CARS, LEARNING_STEPS, LEARNING_RATE, EXPLORATION = 2000, 3000, 0.2, 0.2
TRUTH_STARTS = 400_000


class Cars:
    """Many cars, each started at a uniformly random position and velocity."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.position, self.velocity = np.empty((2, count))
        self.restart(np.arange(count))

    def restart(self, cars: Ints) -> None:
        self.position[cars] = self.rng.uniform(LEFT, GOAL, len(cars))
        self.velocity[cars] = self.rng.uniform(-TOP_SPEED, TOP_SPEED, len(cars))

    def states(self) -> Ints:
        cell = (np.rint(self.position * 64) + 77) * VELOCITIES + np.rint(self.velocity * 256) + 18
        states: Ints = cell.astype(np.int64)
        return states

    def push(self, actions: Ints) -> NDArray[np.bool_]:
        """Reverse (0), coast (1) or drive forward (2). Returns which cars reached the goal."""
        force = 0.001 * (actions - 1) - 0.0025 * np.cos(3 * self.position)
        self.velocity = np.clip(self.velocity + force, -TOP_SPEED, TOP_SPEED)
        self.position = np.clip(self.position + self.velocity, LEFT, GOAL)
        self.velocity[self.position == LEFT] = 0
        arrived: NDArray[np.bool_] = self.position == GOAL
        return arrived


class MountainCar:
    """Each step costs 1, until the goal or step 100."""

    def log(self, episodes: int, rng: np.random.Generator) -> Logged:
        logging = policy(LOGGING_TEMPERATURE)
        states, actions, lengths = drive(Cars(episodes, rng), logging)
        return {
            "states": states,
            "actions": actions,
            "rewards": np.full(states.shape, -1.0),
            "propensities": logging[states, actions],
            "lengths": lengths,
            "target": policy(TARGET_TEMPERATURE),
        }

    def truth(self) -> float:
        return float(_target_returns().mean())

    def bound(self, episodes: int) -> float:
        """The RMSE that the random starts alone leave, if every start's value were known.

        That value's variance is the covariance of two drives from one start.
        """
        return float(np.sqrt(np.cov(_target_returns())[0, 1] / episodes))


def policy(temperature: float) -> Floats:
    return np.asarray(softmax(q_table() / temperature, axis=1))


def drive(cars: Cars, chances: Floats) -> tuple[Ints, Ints, Ints]:
    """The states, actions and lengths of episodes. Steps past an episode's length are padding."""
    episodes = len(cars.position)
    lengths = np.full(episodes, HORIZON)
    states, actions = np.empty((2, HORIZON, episodes), dtype=np.int64)
    low, high = chances[:, 0], 1 - chances[:, 2]
    for step in range(HORIZON):
        here, draw = cars.states(), cars.rng.random(episodes)
        states[step], actions[step] = here, (draw > low[here]) * 1 + (draw > high[here])
        lengths[cars.push(actions[step]) & (lengths > step)] = step + 1
    return states.T, actions.T, lengths


@cache
def q_table() -> Floats:
    """Undiscounted ε-greedy Q-learning. Its seed is fixed because the table defines the task."""
    rng = np.random.default_rng(0)
    cars, q = Cars(LEARNING_CARS, rng), np.zeros((STATES, ACTIONS))
    for _ in range(LEARNING_STEPS):
        here = cars.states()
        explores = rng.random(LEARNING_CARS) < EXPLORATION
        actions = np.where(explores, rng.integers(ACTIONS, size=len(here)), q[here].argmax(axis=1))
        arrived = cars.push(actions)
        ahead = np.where(arrived, 0, np.maximum.reduce(q.T.take(cars.states(), axis=1)))
        # Cars that share a state and action make one update, by their mean error.
        pairs = here * ACTIONS + actions
        errors = np.bincount(pairs, ahead - 1 - q.take(pairs))[pairs] / np.bincount(pairs)[pairs]
        q[here, actions] += LEARNING_RATE * errors
        cars.restart(np.flatnonzero(arrived))
    return q


@cache
def _target_returns() -> Floats:
    """Two rows: the returns of two drives from each start."""
    rng, target, batch = np.random.default_rng(1), policy(TARGET_TEMPERATURE), 10_000
    starts = (Cars(batch, rng) for _ in range(TRUTH_STARTS // batch))
    lengths = [[drive(copy(cars), target)[2] for _ in range(2)] for cars in starts]
    return -np.hstack(lengths).astype(float)
