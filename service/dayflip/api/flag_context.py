"""What an OpenFeature context says about the market, the time and the first state.

An application sends one context to all of its flags, so its `state` may be "CA" and its `day`
"Monday". A plain name is therefore heeded only where it can mean what /assign means by it. The
same name after `dayflip_` is always heeded, and is read exactly as /assign reads it.
"""

import calendar
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from dayflip.api.bodies import AssignBody
from dayflip.api.parsing import validated
from dayflip.errors import InvalidError
from dayflip.experiments.state import Experiment

PREFIX = "dayflip_"
STARTS_AS_DATE = re.compile(r"\d{4}-\d\d-\d\d")
TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[Tt ].+|\d{10}(\d{3})?(\.\d+)?")
"""ISO 8601, or seconds or milliseconds since 1970."""
WEEKDAYS = (*calendar.day_name, *calendar.day_abbr)
DAY_OF_WEEK_OR_MONTH = re.compile("|".join((*WEEKDAYS, r"\d\d?(\.0)?")), re.IGNORECASE)


def assignment_asked(experiment: Experiment, context: Mapping[str, Any]) -> AssignBody:
    config, plain = experiment.config, context.get
    stated = {
        name: context[PREFIX + name]
        for name in ("market", "day", "at", "state")
        if PREFIX + name in context
    }
    asked: dict[str, Any] = {"experiment": experiment.id}
    # A default market keeps the callers whose `market` has always meant something else.
    unrelated = config.default_market and str(plain("market")) not in config.clocks
    if len(config.markets) > 1 and not unrelated:
        asked["market"] = plain("market")
    if isinstance(state := plain("state"), dict):
        asked["state"] = {name: state[name] for name in config.state if name in state} or None
    body: AssignBody = validated(AssignBody, asked | stated)
    if body.day or body.at:
        return body
    when: AssignBody = validated(
        AssignBody, asked | stated | _when(experiment, body.market, context)
    )
    return when


def _when(experiment: Experiment, market: str | None, context: Mapping[str, Any]) -> dict[str, Any]:
    clock = experiment.config.clocks[experiment.config.market_id(market)]
    at, day = (str(context.get(name) or "") for name in ("at", "day"))
    field, text = (
        ("at", at) if STARTS_AS_DATE.match(at) or TIMESTAMP.fullmatch(at) else ("day", day)
    )
    if not text or DAY_OF_WEEK_OR_MONTH.fullmatch(text):
        return {}
    if TIMESTAMP.fullmatch(text):
        try:
            # Java writes the zone's name in brackets, after the offset.
            instant = validated(datetime, text.partition("[")[0])
        except InvalidError:
            raise InvalidError(
                f"{field}: write a time such as 2027-01-04T13:05:00Z.", field
            ) from None
        return {"at": instant.replace(tzinfo=instant.tzinfo or clock.zone).isoformat()}
    # Today's date means now, so that such a context goes on working at periods shorter than a day.
    return {} if text == str(clock.day_at(datetime.now(UTC))) else {"day": text}
