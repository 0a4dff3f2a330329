"""What a file cannot always say about itself."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Dialect(BaseModel):
    """Each option is needed only when a message asks for it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    encoding: str = Field("utf-8", description="Encoding of a text file, such as latin-1.")
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark, where 1.234 could be read either way."
    )
    date_order: Literal["day-first", "month-first"] | None = Field(
        None, description="How to read 01/02/2024, where the file does not settle it."
    )
    sheet: str | None = Field(None, description="The sheet of a workbook that has several.")
