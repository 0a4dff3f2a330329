"""`is`, `wis`, `dr` and `wdr` against scope-rl's per-decision estimators: values, then speed.

scope-rl is no dependency. Install it in an environment of its own, and run from the checkout:

PYTHONPATH=service python benchmarks/ope_scope_rl.py
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scope_rl.ope import discrete

from dayflip import ope

EPISODES, STEPS, STATES, GAMMA, REPEATS = 1024, 256, 20, 0.99, 30
THEIRS = {
    "is": discrete.PerDecisionImportanceSampling(),
    "wis": discrete.SelfNormalizedPDIS(),
    "dr": discrete.DoublyRobust(),
    "wdr": discrete.SelfNormalizedDR(),
}


def milliseconds(work: Callable[[], object]) -> float:
    """The median processor time."""
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1000 * float(np.median(times))


def compare(width: int) -> float:
    """Both get the target and Q by step, the only form that scope-rl takes."""
    rng, shape = np.random.default_rng(width), (EPISODES, STEPS)
    states, actions = rng.integers(STATES, size=shape), rng.integers(width, size=shape)
    rewards, propensities = rng.normal(1, 1, shape), np.full(shape, 1 / width)
    # Near the logging policy, so that the 1e-10 in scope-rl's denominators does not show.
    target = rng.dirichlet([200] * width, STATES)[states]
    q = rng.normal(size=(STATES, width))[states]
    worst = 0.0
    for name, estimator in THEIRS.items():
        theirs = partial(
            estimator.estimate_policy_value,
            step_per_trajectory=STEPS,
            action=actions.ravel(),
            reward=rewards.ravel(),
            pscore=propensities.ravel(),
            evaluation_policy_action_dist=target.reshape(-1, width),
            state_action_value_prediction=q.reshape(-1, width),
            gamma=GAMMA,
        )
        log = states, actions, rewards, propensities, target, GAMMA, [name]
        point, full = (
            partial(call, *log, q=q if "dr" in name else None)
            for call in (ope.values, ope.evaluate)
        )
        gap = abs(point()[name] / theirs() - 1)
        worst = max(worst, gap)
        other, ours, whole = map(milliseconds, (theirs, point, full))
        print(
            f"| {width} | {name} | {gap:.0e} | {other:.1f} | {ours:.1f} ({other / ours:.1f}×) "
            f"| {whole:.1f} ({other / whole:.1f}×) |"
        )
    return worst


if __name__ == "__main__":
    print("| Actions | Estimator | Relative gap | scope-rl, ms | values, ms | evaluate, ms |")
    print("|---" * 6 + "|")
    if max(compare(2), compare(4)) > 1e-8:
        sys.exit("The values differ.")
