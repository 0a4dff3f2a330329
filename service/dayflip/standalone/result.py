"""What `analyze` answers: the fields of /ate, what was read, and ways to look at them."""

from datetime import date
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from dayflip.analysis.results import Effect, Result, TimelinePoint
from dayflip.design.setup import Setup
from dayflip.fields import Record
from dayflip.report import words
from dayflip.standalone.options import Design
from dayflip.tables.layout import Reading

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

NAMES = ["arm", "market", "metric", "guardrail"]
FIGURES = [
    *("baseline", "estimate", "se", "ci_low", "ci_high"),
    *("relative", "relative_low", "relative_high", "p_value"),
]
MARKETS_SHOWN = 10


class ArmsOfDay(Record):
    market: str
    day: date
    actions: list[int]
    """An index into `setup.arms` for each step; -1 where no arm ran."""


class FinishedTest(Result):
    """The result of a test that is over, so `ci` is the interval to read."""

    design: Design
    assumes: str
    """What the interval takes on trust."""
    row_minutes: int
    """The time that a row stands for. Unless they are ratios, figures are per row."""
    setup: Setup
    reading: Reading
    timeline: list[TimelinePoint] = Field(repr=False)
    schedule: list[ArmsOfDay] = Field(repr=False)

    def to_polars(self) -> "pl.DataFrame":
        """A row for each arm and metric, with `market` null, and then one for each market."""
        # A server's workers import this module, and have no other use for Polars.
        import polars as pl

        schema = dict.fromkeys(NAMES, pl.String) | dict.fromkeys(FIGURES, pl.Float64)
        rows = [names | _figures(effect) for names, effect in self._effects()]
        return pl.DataFrame(rows, schema).select(*NAMES[:-1], *FIGURES, NAMES[-1])

    def to_pandas(self) -> Any:
        """The table of `to_polars`, as a pandas DataFrame."""
        return self.to_polars().to_pandas()

    def plot(self) -> "Figure":
        """The estimate over time, by hour of day, and by time since a switch."""
        from dayflip.report.charts import overview

        return overview(self._per_row, self, self.timeline)

    def to_html(self, path: str | Path | None = None) -> str:
        """The report: one page with no scripts. It is also written to `path`, if given."""
        from dayflip.report.page import render

        page = render(
            self._per_row,
            self,
            timeline=self.timeline,
            schedule=[(one.market, one.day, one.actions) for one in self.schedule],
            facts={"Design": self.design.capitalize()},
            notices=[self.assumes, *self.reading.notes],
        )
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def table(self) -> list[list[str]]:
        """The main figures as text, under a row of headings."""
        level, many = words.percent(self.level), len(self.markets) > MARKETS_SHOWN
        rows = [["Arm", "Market", "Metric", "Baseline", "Effect", "Lift"]]
        rows[0] += [f"{level} interval", "p", "Guardrail"]
        rows += [
            [
                *(names.get(key) or "" for key in NAMES[:-1]),
                words.number(effect.baseline),
                words.signed(effect.estimate),
                words.lift(effect.relative.estimate),
                words.span(effect.relative.ci, effect.ci),
                words.NOTHING if effect.p_value is None else f"{effect.p_value:.2g}",
                names.get("guardrail") or "",
            ]
            for names, effect in self._effects()
            if not (many and names.get("market"))
        ]
        used = [column for column in zip(*rows, strict=True) if any(column[1:])]
        return [list(row) for row in zip(*used, strict=True)]

    def remarks(self) -> list[str]:
        """What a reader should know beside the figures."""
        days = self.days.treatment + self.days.control
        unit = "market-day" if len(self.markets) > 1 else "day"
        return [
            f"The effect is on {words.unit(self._per_row)}, from {words.count(days, unit)} in"
            f" periods of {self.period} and {self.days.history:,} of history.",
            *filter(None, [self.reason]),
            self.assumes,
            *(f"{one.message} {one.action}" for one in self.verdict.depends_on),
            *(f"Warning: {one.message} {one.action}" for one in self.warnings),
            *self.reading.notes,
        ]

    def __str__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([self.verdict.sentence, "", *lines, "", *self.remarks()])

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        def cells(tag: str, texts: list[str]) -> str:
            return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

        headings, *rows = self.table()
        body = "".join(f"<tr>{cells('td', row)}</tr>" for row in rows)
        # The classes keep Jupyter from reading the text between two dollar signs as a formula.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{cells("b", [self.verdict.sentence])}'
            f"</p><table><thead><tr>{cells('th', headings)}</tr></thead><tbody>{body}</tbody>"
            f"</table>{cells('p', self.remarks())}</div>"
        )

    @property
    def _per_row(self) -> Setup:
        """The setup as a report should word it, since a row may be longer than a step."""
        return self.setup.model_copy(update={"step_minutes": self.row_minutes})

    def _effects(self) -> list[tuple[dict[str, str | None], Effect]]:
        reward = self.setup.reward
        effects: list[tuple[dict[str, str | None], Effect]] = []
        for arm in self.arms:
            effects.append(({"arm": arm.id, "metric": reward}, arm))
            effects += [
                ({"arm": arm.id, "metric": metric.id, "guardrail": metric.guardrail}, metric)
                for metric in arm.metrics
            ]
        return effects + [
            ({"arm": self.arm, "market": market.id, "metric": reward}, market)
            for market in self.markets
            if len(self.markets) > 1
        ]


def _figures(effect: Effect) -> dict[str, Any]:
    interval, shares = (ends or (None, None) for ends in (effect.ci, effect.relative.ci))
    figures = effect.baseline, effect.estimate, effect.se, *interval, effect.relative.estimate
    return dict(zip(FIGURES, (*figures, *shares, effect.p_value), strict=True))
