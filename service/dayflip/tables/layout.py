"""The options for a long-form file, and the account of what was read from it."""

from collections.abc import Iterable
from datetime import date
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from dayflip.design.events import EventsText
from dayflip.fields import MINUTES_A_DAY, ClockTime, Name, Record, Settings, Zone
from dayflip.tables.combining import check_combine
from dayflip.tables.dialect import Dialect

MAX_UPLOAD = 64 * 2**20
"""Bytes."""
MAX_CELLS = 20_000_000
"""Rows × columns of an upload, once it is unpacked."""


class Layout(Dialect):
    """Where the file leaves no doubt, the columns are found without these."""

    time: str | None = Field(None, description="The column of timestamps or dates.")
    hour: str | None = Field(None, description="The column of hours, beside one of dates.")
    reward: str | None = Field(None, description="The column that holds the reward.")
    market_column: str | None = Field(None, description="The column of markets.")
    market: str | None = Field(None, description="Read this market only.")
    arm_column: str | None = Field(
        None, description="The column that says which arm ran, or none if no column does."
    )
    file_timezone: Zone | None = Field(
        None, description="The zone of times without an offset, if not each market's own."
    )
    combine: Annotated[str, AfterValidator(check_combine)] | None = Field(
        None,
        description="What to do with several rows in one step: sum, mean or last, then any columns"
        " that differ, as in sum,wait=mean. A sum still averages state and covariates.",
    )
    events: EventsText | None = Field(
        None,
        description="For a row an order: how rows become columns, as JSON, such as"
        ' {"revenue": {"sum": "fare"}, "orders": {"count": true}}. An import or a sync takes the'
        " experiment's, unless given.",
    )
    rows: Literal["events", "steps"] | None = Field(
        None, description="What a row is, where the columns leave it in doubt."
    )
    whole_days: bool = Field(
        False,
        description="The orders cover their first and last days whole, so the hours before the"
        " first order and after the last are zero.",
    )
    covariate_time: str | None = Field(
        None, description="The column of times in the table of covariates."
    )
    covariate_timezone: Zone | None = Field(
        None, description="The zone of that table's times, if it differs from the main table's."
    )


class ColumnOptions(Layout):
    column: list[Annotated[str, Field(pattern=".=")]] = Field(
        [],
        description="NAME=COLUMN reads the experiment's column NAME from the file's COLUMN;"
        " NAME= leaves it missing.",
    )

    def renamed(self, columns: Iterable[str]) -> dict[str, str]:
        """`column` as a mapping. Either side of NAME=COLUMN may hold an equals sign of its own."""
        pairs = {}
        for text in self.column:
            known = [name for name in columns if text.startswith(f"{name}=")]
            name = max(known, key=len, default=text.partition("=")[0])
            pairs[name] = text[len(name) + 1 :]
        return pairs


class ImportOptions(ColumnOptions):
    kind: Literal["history", "observed"] | None = Field(
        None, description="Refuse days of the other kind. By default a file may hold both."
    )
    revise: bool = Field(False, description="Replace stored days whose values differ.")
    dry_run: bool = Field(False, description="Check everything and store nothing.")


class ExportOptions(Settings):
    what: Literal["ledger", "periods", "trajectories"] = Field(
        "ledger",
        description="A row for each assigned day, for each of their periods, or for each step of"
        " every stored day.",
    )
    format: Literal["csv", "parquet"] = Field("csv", description="The format of the file.")
    market: Name | None = Field(None, description="Write this market only.")


class MarketReading(Record):
    id: str
    timezone: str
    day_starts_at: str
    first: date
    last: date
    days: int
    missing_days: int
    """Dates between the first and the last with no reward at all."""
    missing_steps: int
    """Steps without a reward on the other days. They stay missing, and are never zero."""
    mostly_missing_days: int
    """Days that the analysis will leave out."""
    mean_reward: float
    """Per step, to check that the numbers were understood."""


class Reading(Record):
    format: str
    rows: int
    steps: int
    time_columns: list[str]
    market_column: str | None
    arm_column: str | None = None
    columns: dict[str, str]
    """The file's column behind each of the experiment's."""
    unused_columns: list[str]
    empty_cells: dict[str, int]
    markets: list[MarketReading]
    notes: list[str]
    """What was left out or assumed."""


class HistoryOptions(Layout):
    """For a file that comes without an experiment to say what its columns are."""

    covariates: str | None = Field(
        None,
        description="Columns that the policy cannot change, separated by commas, or none. By"
        " default, the numbers that follow the timestamp and the reward.",
    )
    safe_covariates: str | None = Field(
        None,
        description="Covariates to use even if they predict the reward almost exactly, such as a"
        " forecast made the day before.",
    )
    per: str | None = Field(
        None, description="A column that makes the reward a ratio of totals: trips per requests."
    )
    steps: int | None = Field(
        None, ge=1, le=MINUTES_A_DAY, description="Steps a day, if not one for each row."
    )
    timezone: Zone | None = Field(
        None,
        description="The zone in which the day turns: UTC, unless the column of times carries one.",
    )
    day_starts_at: ClockTime | None = Field(
        None, description="Local time at which the day turns, such as 04:00."
    )
