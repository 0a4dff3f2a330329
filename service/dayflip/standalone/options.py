"""What the user says about a finished test, in Python, on the command line and over HTTP alike."""

import json
from datetime import date, datetime
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from dayflip.design.events import EventsText
from dayflip.design.setup import MAX_COVARIATES, MAX_METRICS, Country, Direction, Metric
from dayflip.fields import Duration, Name, Share, Zone, minutes_of
from dayflip.tables.dialect import Dialect
from dayflip.tables.layout import Layout

Design = Literal["independent", "balanced", "stratified", "alternating"]


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | dict | Metric) else given


def _metric(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    return json.loads(given) if given.lstrip().startswith("{") else {"id": given}


def _text(given: Any) -> Any:
    return str(given) if isinstance(given, int | float) else given


def _moment(given: Any) -> Any:
    return given.astype("datetime64[us]").item() if isinstance(given, np.datetime64) else given


Moment = Annotated[datetime | date, BeforeValidator(_moment)]


class Options(Dialect):
    model_config = ConfigDict(allow_inf_nan=False)

    design: Design = Field(description="How the arms were assigned to the periods.")
    time: str | None = Field(None, description="The column that says when each row starts.")
    hour: str | None = Field(None, description="The column of hours, beside one of dates.")
    arm: str = Field("arm", description="The column of arms. It is empty in rows of history.")
    reward: str = Field("reward", description="The column that the test is judged by.")
    per: str | None = Field(
        None, description="Makes the reward a ratio of totals, per this column."
    )
    direction: Direction = Field("higher", description="Which way the reward is better.")
    period: Duration | None = Field(
        None, description="How long an arm was kept, such as 2h; by default, as the arms show."
    )
    carryover: Duration | None = Field(
        None,
        description="The longest that an arm can affect the market after a switch, such as 0 or"
        " 1h. Required unless the period is 1d.",
    )
    market: str | None = Field(None, description="The column of markets.")
    covariates: Annotated[list[str], BeforeValidator(_listed)] = Field(
        [], max_length=MAX_COVARIATES, description="A column that the policy cannot change."
    )
    metrics: Annotated[
        list[Annotated[Metric, BeforeValidator(_metric, json_schema_input_type=str)]],
        BeforeValidator(_listed),
    ] = Field(
        [],
        max_length=MAX_METRICS,
        description='A further column to report, or a metric as JSON: {"id": "wait", "direction":'
        ' "lower", "margin": 0.02} is a guardrail.',
    )
    baseline: Annotated[str, BeforeValidator(_text)] | None = Field(
        None, description="The arm that the others are compared with, if no name makes it plain."
    )
    start: Moment | None = Field(
        None, description="When the test began. Earlier rows are history, whatever their arm."
    )
    end: Moment | None = Field(
        None, description="When the test ended. Rows from then on are left out, whatever their arm."
    )
    timezone: Zone | None = Field(
        None, description="The markets' zone; by default that of the timestamps, or UTC."
    )
    timezone_column: str | None = Field(
        None, description="The column that names each market's zone, if they differ."
    )
    file_timezone: Zone | None = Field(
        None, description="The zone of times without an offset, if not each market's own."
    )
    events: EventsText | None = Field(None, description=Layout.model_fields["events"].description)
    whole_days: bool = Field(False, description=Layout.model_fields["whole_days"].description)
    covariate_time: str | None = Field(
        None, description=Layout.model_fields["covariate_time"].description
    )
    covariate_timezone: Zone | None = Field(
        None, description=Layout.model_fields["covariate_timezone"].description
    )
    country: Country | None = Field(None, description="Whose public holidays to allow for, as US.")
    min_effect: Share | None = Field(
        None, gt=0, le=10, description="The smallest effect of interest, such as 2% or 0.02."
    )
    level: Share = Field(0.95, ge=0.5, le=0.999, description="The confidence level.")
    name: Name = Field("switchback", description="The test's name, for the report.")

    def covariate_names(self, columns: list[str]) -> list[str]:
        """Commas separate several, unless they are part of a column's name."""

        parts = ([name] if name in columns else name.split(",") for name in self.covariates)
        return [part.strip() for some in parts for part in some if part.strip()]

    @field_validator("period")
    @classmethod
    def _whole_minutes(cls, period: str | None) -> str | None:
        if period and not ((minutes := minutes_of(period)) >= 1 and minutes.is_integer()):
            raise ValueError("a period is a whole number of minutes, such as 160m, 2h or 7d")
        return period
