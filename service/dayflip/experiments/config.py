"""An experiment's settings, as its creator states them."""

from typing import Self

from pydantic import ConfigDict, model_validator

from dayflip.design.periods import rhythm_of
from dayflip.design.setup import Market, Metric, Setup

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

    @model_validator(mode="after")
    def _can_be_drawn(self) -> Self:
        if self.period != "auto":
            rhythm_of(self)
        return self
