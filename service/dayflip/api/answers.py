"""A day's answers to /assign, kept so that no later period of the day needs the database."""

from datetime import datetime
from typing import NamedTuple

from dayflip.design.timetable import Timetable
from dayflip.experiments.state import Experiment, span_at

ANSWERS_BUDGET = 60_000
"""How much `weight` a worker keeps: about 30 MB once every period has been asked for."""


class Answer(NamedTuple):
    body: bytes
    """The assignment, as JSON."""
    day_ends: str
    """In seconds since 1970."""


class DayAnswers:
    def __init__(self, experiment: Experiment, table: Timetable) -> None:
        self._experiment, self._table = experiment, table
        self._starts = [span.starts for span in table.spans]
        self._answers: dict[int, Answer] = {}

    def weight(self) -> int:
        return 3 + len(self._starts) + len(self._table.actions) // 24

    def answer(self, at: datetime | None) -> Answer:
        """For an instant of the day, or with None for all of it."""
        experiment, index = self._experiment, span_at(self._starts, at)
        if at is None:
            experiment.check_whole_days()
        if index not in self._answers:
            day = self._table.day
            ends = experiment.config.clocks[day.market].end(day.day).timestamp()
            body = experiment.assignment(self._table, at).model_dump_json().encode()
            self._answers[index] = Answer(body, f"{ends:.0f}")
        return self._answers[index]
