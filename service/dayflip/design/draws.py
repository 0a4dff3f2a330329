"""A day's draw. Its randomness is a keyed hash of the market and the date, so no caller sets it."""

import hashlib
import hmac
import secrets
from bisect import bisect_right
from collections.abc import Mapping
from datetime import date
from itertools import accumulate

import numpy as np

from dayflip.design.clock import run_of
from dayflip.design.days import Draw
from dayflip.design.periods import Rhythm, switching
from dayflip.design.running import RunningStatistics
from dayflip.design.setup import Setup
from dayflip.stats.arrays import Floats


def draw_key(setup: Setup) -> bytes:
    """The secret behind a new experiment's draws. One seed gives each `id` its own."""
    if setup.seed is None:
        return secrets.token_bytes(32)
    return hashlib.sha256(f"{setup.seed} {setup.id}".encode()).digest()


def block_of(setup: Setup, rhythm: Rhythm, day: date, anchor: date) -> tuple[date, date]:
    """The first and last date of the block: a period for each arm, or a day of short periods."""
    return run_of(day, anchor, len(setup.arms) * rhythm.days or 1)


def draw_day(
    setup: Setup,
    rhythm: Rhythm,
    key: bytes,
    market: str,
    day: date,
    state: Floats,
    *,
    anchor: date,
    block: Mapping[date, Draw],
    assigned: int,
    learned: RunningStatistics,
) -> Draw:
    """Draw a day that has no assignment yet.

    `block` holds the draws already made in its block, and `assigned` counts the market's assigned
    days. A block's first draw fixes the probabilities of them all.
    """
    live, arms = setup.live_actions, len(setup.arms)
    equal = tuple((action in live) / len(live) for action in range(arms))
    draw = Draw((), equal, False, None, np.empty(0), state)
    if rhythm.straddles:
        # Each day of a period must come to the same arm, even if one is dropped in between.
        numbers = rhythm.numbers((day - anchor).days)[:: rhythm.part].tolist()
        digests = (_digest(key, market, rhythm.start(number, anchor)[0]) for number in numbers)
        actions = tuple(int(arms * _uniform(digest)) for digest in digests)
        return draw._replace(actions=actions, probabilities=(1 / arms,) * arms)
    if not rhythm.days:
        uniforms = _uniforms(_digest(key, market, day), rhythm.periods_a_day)
        chain = switching(uniforms, len(live), rhythm.stay)
        return draw._replace(actions=tuple(live[place] for place in chain))

    first, last = run_of(day, anchor, rhythm.days)
    if same := [made for other, made in block.items() if first <= other <= last]:
        return same[0]._replace(state=state)
    if opened := [made for made in block.values() if made.paired]:
        draw = opened[0]
    else:
        draw = draw._replace(paired=setup.paired and not block)
        if adaptive := learned.allocation(setup, assigned, state):
            (probabilities, sigma), values = adaptive
            paired = draw.paired and setup.design != "nmdp"
            draw = Draw((), probabilities, paired, sigma, values, state)
    opening = block_of(setup, rhythm, day, anchor)[0] if draw.paired else first
    digest = _digest(key, market, opening)
    uniform = _uniform(digest)
    if draw.paired:
        uniform = _spread(uniform, digest, (first - opening).days // rhythm.days, arms)
    # The last arm takes the lowest uniforms, and the baseline whatever is left.
    action = arms - 1 - bisect_right(list(accumulate(draw.probabilities[:0:-1])), uniform)
    return draw._replace(actions=(action,), state=state)


def _spread(uniform: float, digest: bytes, place: int, arms: int) -> float:
    """The uniform of a block's period. At equal shares, a block's uniforms fall one in each arm.

    Each is uniform by itself, so every period has the stated probabilities exactly.
    """
    if arms == 2:
        return 1 - uniform if place else uniform
    return (int(_uniforms(digest, arms).argsort()[place]) + uniform) / arms


def _digest(key: bytes, market: str, day: date) -> bytes:
    return hmac.digest(key, f"{day} {market}".encode(), "sha256")


def _uniform(digest: bytes) -> float:
    return (int.from_bytes(digest[:6]) + 0.5) / 2**48


def _uniforms(digest: bytes, count: int) -> Floats:
    words = np.frombuffer(hashlib.shake_256(digest).digest(4 * count), ">u4")
    return np.asarray((words + 0.5) / 2**32)
