"""An experiment's settings, as its creator states them."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from dayflip.design.periods import rhythm_of
from dayflip.design.setup import Market, Metric, Setup
from dayflip.fields import Name

__all__ = ["Config", "Market", "Metric"]


class Config(Setup):
    """The settings of an experiment whose arms dayflip draws."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "id": "pricing",
                    "steps": 2,
                    "carryover": "0",
                    "state": ["drivers"],
                    "covariates": ["rain"],
                }
            ]
        }
    )

    description: str = Field("", max_length=2000, pattern=r"^[^\x00]*$")
    """What is being tested, and why."""
    owner: Name | None = None
    """The person or team to ask about it."""
    excludes: list[Name] = Field([], max_length=100)
    """Experiments that must never run in one of its markets at the same time."""
    exclusive: bool = False
    """No other experiment may run in its markets at the same time."""
    stop_on_harm: bool = False
    """Stop at once when a guardrail fails. Of several arms, only the one that fails is dropped."""

    @model_validator(mode="after")
    def _can_see_harm(self) -> Self:
        if self.stop_on_harm and not any(metric.margin for metric in self.metrics):
            raise ValueError("`stop_on_harm` needs a guardrail, which is a metric with a margin")
        return self

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        if self.period != "auto":
            rhythm_of(self)
        return self
