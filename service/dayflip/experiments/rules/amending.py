"""Which settings may change, and when. No amendment changes a draw that has been made."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from dayflip.analysis.results import Amendment
from dayflip.design.days import Day
from dayflip.design.draws import draw_key
from dayflip.design.periods import check_carryover
from dayflip.design.running import RunningStatistics
from dayflip.errors import ConflictError, InvalidError, TooLargeError, listed
from dayflip.experiments.config import Config
from dayflip.experiments.rules.corrections import recounted, take_out
from dayflip.experiments.rules.stopping import days_in_hand
from dayflip.experiments.state import Change, Entry, MarketState, Store
from dayflip.fields import minutes_of

MAX_MODEL_BYTES = 128 * 2**20
FIXED_AT_LAUNCH = (
    *("steps", "timezone", "day_starts_at", "step_minutes", "period", "arms", "seed", "aa"),
    *("design", "burn_in", "min_probability", "paired", "washout"),
    *("reward", "per", "direction", "state", "covariates"),
)
"""These settle the draws, or the question that the experiment asks."""
FIXED_AT_STOP = "planned_days", "dropped"
NOTES = "description", "owner"
"""These go in the audit trail, but have no bearing on the result."""


def configured(config: Config, changes: Mapping[str, Any]) -> Config:
    """`config` with some of its settings replaced."""
    try:
        return Config.model_validate(config.model_dump() | dict(changes))
    except ValidationError as error:
        raise InvalidError.of(error.errors()) from None


def check_size(config: Config) -> None:
    if len(config.markets) * RunningStatistics.empty(config).flat().nbytes > MAX_MODEL_BYTES:
        raise TooLargeError(
            f"These markets' running statistics would pass {MAX_MODEL_BYTES >> 20} MiB."
            " Use fewer steps, state columns, arms or markets.",
            "markets",
        )


def amend(
    store: Store, changes: Mapping[str, Any], *, reason: str, actor: str, now: datetime
) -> Change:
    """Replace the settings in `changes`. Sending what they are already changes nothing."""
    before, old = store.experiment, store.experiment.config
    launched = before.rhythm is not None
    new = configured(old, _with_arms_dropped(old, changes) if launched else changes)
    changed = [
        name
        for name in Config.model_fields
        if (name in changes if name == "seed" else _meaning(old, name) != _meaning(new, name))
    ]
    if not changed:
        return Change()
    _check_allowed(store, new, changed)
    check_size(new)
    if "planned_days" in changed and _results_seen(store):
        new = _extended(old, new)
    if launched and len(old.markets) == 1 < len(new.markets) and "default_market" not in changes:
        kept = old.markets[0].id
        new = configured(new, {"default_market": kept}) if kept in new.clocks else new

    layout = tuple(new.columns)
    change = Change(alters_answers=True)
    change.experiment = replace(
        before,
        config=new,
        draw_key=draw_key(new) if "seed" in changed else before.draw_key,
        layouts=before.layouts + (layout,) * (layout != before.layouts[-1]),
    )
    said = [sentence for name in changed for sentence in _sentences(name, old, new)]
    said += _refit_markets(store, change, new)
    if actions := [action for action in old.live_actions if action not in new.live_actions]:
        for day, step in days_in_hand(store, now) if launched else ():
            # Past the day's last step, its last period still runs until the day turns.
            since = [(action, min(step, new.steps - 1)) for action in actions]
            change.put(day._replace(dropped=(*day.dropped, *since)))
    change.entries.append(Entry("amend", f"{' '.join(said)} Reason: {reason}"))
    if not set(changed) <= set(NOTES):
        note = Amendment(at=now, actor=actor, reason=reason, after_launch=launched, changes=said)
        change.experiment = replace(change.experiment, amendments=(*before.amendments, note))
    return change


def history_fits(day: Day, old: Config, new: Config) -> bool:
    """Whether a day that was sent under the settings `old` means the same under `new`."""
    was, clock = old.clocks[day.market], new.clocks.get(day.market)
    return (
        clock is not None
        and day.trajectory is not None
        and new.reward in old.columns
        and replace(was, zone=clock.zone) == clock
        and day.trajectory.shape[1] in (clock.steps, len(clock.slots(day.day)))
    )


def _meaning(config: Config, name: str) -> object:
    """A setting, with a duration in minutes so that `60m` is no change from `1h`."""
    value = getattr(config, name)
    is_duration = name in ("period", "carryover") and value not in (None, "auto")
    return minutes_of(value) if is_duration else value


def _with_arms_dropped(old: Config, changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """After launch, `arms` without some of them drops those, since actions keep their numbers."""
    kept = changes.get("arms")
    if not kept or len(kept) == len(old.arms) or kept != [arm for arm in old.arms if arm in kept]:
        return changes
    gone = [*changes.get("dropped", old.dropped), *(arm for arm in old.arms if arm not in kept)]
    return {**changes, "arms": old.arms, "dropped": list(dict.fromkeys(gone))}


def _check_allowed(store: Store, new: Config, changed: list[str]) -> None:
    experiment, old = store.experiment, store.experiment.config
    for name in changed:
        if name in ("id", "earlier_planned_days"):
            raise InvalidError(f"`{name}` cannot be amended.", name)
        if experiment.rhythm and name in FIXED_AT_LAUNCH:
            raise ConflictError(
                f"`{name}` was fixed by the first draw. To change it, copy the experiment.", name
            )
        if experiment.stopped_at and name in FIXED_AT_STOP:
            raise ConflictError(f"`{name}` cannot change, since the experiment has stopped.", name)
    if experiment.serve and (new.aa or experiment.serve not in new.arms):
        raise ConflictError(f"{experiment.serve!r} is being served; turn that back first.", "arms")
    if not experiment.rhythm:
        return
    check_carryover(new, experiment.rhythm.steps)
    if back := [arm for arm in old.dropped if arm not in new.dropped]:
        raise ConflictError(f"{back[0]!r} was dropped, and cannot come back.", "dropped")
    columns = {metric.id: (metric.top, metric.per) for metric in new.metrics}
    for metric in old.metrics:
        if columns.get(metric.id) != (metric.top, metric.per):
            raise ConflictError(
                f"After the first draw, the metric {metric.id!r} cannot be removed or given other"
                " columns. Keep it in `metrics`, and add any new one beside it.",
                "metrics",
            )


def _results_seen(store: Store) -> bool:
    markets = store.markets(store.experiment.config.clocks).values()
    return sum(market.assigned for market in markets) > len(store.unobserved())


def _extended(old: Config, new: Config) -> Config:
    """An end chosen with results in view is no planned look, and the verdict must know it."""
    if old.planned_days and new.planned_days and new.planned_days < old.planned_days:
        raise ConflictError(
            "Days have been observed, so `planned_days` can only grow. To end early, stop.",
            "planned_days",
        )
    earlier = [*old.earlier_planned_days, old.planned_days or new.planned_days]
    return configured(new, {"earlier_planned_days": earlier})


def _refit_markets(store: Store, change: Change, new: Config) -> list[str]:
    """Add the new markets, and withdraw history that the new settings would misread."""
    old, empty = store.experiment.config, RunningStatistics.empty(new)
    launched, lost = store.experiment.rhythm is not None, 0
    for market in new.clocks.keys() - old.clocks:
        change.markets[market] = MarketState(market, empty)
    for market, clock in old.clocks.items():
        if launched and new.clocks.get(market) == clock:
            continue
        days = store.days([market]).values()
        if any(day.draw or day.withdrawn_draw for day in days):
            raise ConflictError(
                f"{market!r} has been assigned days, so it cannot be removed or change its clock."
                " Keep it in `markets`, and add any new one beside it.",
                "markets",
            )
        misfits = [day for day in days if not day.blank and not history_fits(day, old, new)]
        lost += len(misfits)
        if market in new.clocks:
            for day in misfits:
                take_out(change, day, "It does not fit the amended settings.")
            change.markets[market] = recounted(store, market, change)
    return [f"Withdrew {lost} days of history that no longer fit."] if lost else []


def _sentences(name: str, old: Config, new: Config) -> Iterator[str]:
    if name in ("seed", "description", "events"):
        yield f"Changed the {name}."
    elif name == "dropped" and (arms := [arm for arm in new.dropped if arm not in old.dropped]):
        yield f"Dropped {listed([repr(arm) for arm in arms])}."
    elif name in ("markets", "metrics"):
        was, now = ({one.id: dict(one) for one in getattr(config, name)} for config in (old, new))
        for verb, these, those in ("Added", now, was), ("Removed", was, now):
            if ids := [repr(one) for one in these if one not in those]:
                yield f"{verb} the {name if ids[1:] else name[:-1]} {listed(ids)}."
        edits = [
            _changed(f"the {field} of {one!r}", was[one][field], value)
            for one in now
            for field, value in now[one].items()
            if one in was and value != was[one][field]
        ]
        yield from edits if edits or was.keys() != now.keys() else [f"Reordered the {name}."]
    else:
        yield _changed(name, getattr(old, name), getattr(new, name))


def _changed(what: str, was: object, now: object) -> str:
    first, second = (
        one
        if isinstance(one, str)
        else "none"
        if one is None
        else json.dumps(one, ensure_ascii=False)
        for one in (was, now)
    )
    return f"Changed {what} from {first} to {second}."
