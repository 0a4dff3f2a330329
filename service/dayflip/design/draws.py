"""A day's draw."""

import hmac
import secrets
from datetime import date, timedelta

import numpy as np

from dayflip.design.days import Draw
from dayflip.design.running import RunningStatistics
from dayflip.design.setup import Setup
from dayflip.stats.arrays import Floats


def draw_key(setup: Setup) -> bytes:
    """The secret behind a new experiment's draws."""
    return secrets.token_bytes(32) if setup.seed is None else str(setup.seed).encode()


def partner_of(day: date, anchor: date) -> date:
    """The other date of the pair, counted from the experiment's first assigned date."""
    return day + timedelta(-1 if (day - anchor).days % 2 else 1)


def draw_day(
    setup: Setup,
    key: bytes,
    market: str,
    day: date,
    state: Floats,
    *,
    anchor: date,
    partner: Draw | None,
    assigned: int,
    learned: RunningStatistics,
) -> Draw:
    """Draw a day that has no assignment yet.

    `partner` is the draw of `partner_of(day, anchor)`, if it has one, and `assigned` counts the
    market's assigned days. One uniform u serves a pair: its first day is treated if u < p and its
    second if 1 − u < p, so each has probability p exactly.
    """
    if partner is not None and partner.paired:
        block = partner
    else:
        paired = setup.paired and partner is None
        block = Draw((), (0.5, 0.5), paired, None, np.empty(0), state)
        if adaptive := learned.allocation(setup, assigned, state):
            (probability, sigma), values = adaptive
            paired &= setup.design != "nmdp"
            block = Draw((), (1 - probability, probability), paired, sigma, values, state)
    opening = min(day, partner_of(day, anchor)) if block.paired else day
    digest = hmac.digest(key, f"{opening} {market}".encode(), "sha256")
    uniform = (int.from_bytes(digest[:6]) + 0.5) / 2**48
    treated = (uniform if day == opening else 1 - uniform) < block.probability
    return block._replace(actions=(int(treated),), state=state)
