"""The options of the table reader, and what a reply says of a table."""

from typing import Annotated, Literal, TypedDict

from pydantic import BaseModel, ConfigDict, Field


class TableOptions(BaseModel):
    """Each settles something that the reader otherwise works out from the table."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id_columns: list[str] = Field([], description="The columns that tell series apart.")
    time_column: str | None = Field(None, description="The column of times, or several with commas between.")
    value_columns: list[str] = Field([], description="The columns to work on.")
    covariates: list[str] = Field([], description="Columns that inform the values.")
    known_covariates: list[str] = Field([], description="Covariates that a backtest may see ahead.")
    layout: Literal["wide", "across", "daily"] | None = Field(
        None, description="Whether numbered columns are series (wide), or times within each row's (across or daily)."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(None, description="How to read 01/02/03.")
    date_format: str | None = Field(None, max_length=64, description="As for strptime, or `number` for a plain axis.")
    decimal: Literal["point", "comma"] | None = Field(None, description="The decimal mark.")
    delimiter: str | None = Field(None, pattern="^[\t !#-~]$", description="What separates a CSV file's fields.")
    encoding: str | None = Field(None, max_length=32, description="Of a CSV file, unless UTF-8, UTF-16 or cp1252.")
    sheet: str | None = Field(None, description="A sheet, or a file in a zip. The first with series if absent.")
    header_row: int | None = Field(None, ge=0, description="The row of column names, from 1. 0 if there is none.")


class TableSource(TypedDict, total=False):
    """Where in its table a series came from, and how that table was read."""

    ids: Annotated[dict[str, str | int], Field(description="Its cell in each id column, or its Prometheus labels.")]
    layout: Literal["long", "wide", "across", "prometheus"]
    time_columns: Annotated[list[str], Field(description="Those whose cells make up a row's time.")]
    value_column: str
    columns_across: Annotated[list[str], Field(description="The first and last of the columns that are times.")]
    header_rows: Annotated[list[int], Field(description="Counted from 1.")]
    sheet: str
    encoding: str
