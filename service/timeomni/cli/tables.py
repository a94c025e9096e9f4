"""The commands that take a table and give a table."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

app = typer.Typer()


def _option(kind: Any, meaning: str, panel: str | None = None, *flags: str) -> Any:
    return Annotated[kind | None, typer.Option(*flags, help=meaning, rich_help_panel=panel)]


_READING, _AXIS = "Reading the table", "The time axis"
_SHARED = {
    "out": _option(Path, "A .csv or .parquet file, in place of standard output."),
    "plot": _option(Path, "Draw the first series to a .png, .svg or .pdf file."),
    "url": _option(str, "A running service. Its key is read from TIMEOMNI_API_KEY."),
    "model": _option(str, "One of the served models."),
    "rationale": _option(bool, "Add each series' rationale as a column."),
    "period": _option(int, "Steps in a cycle, or 1 for none."),
    "multivariate": _option(bool, "The series may inform each other."),
    "on_error": _option(Literal["fail", "skip"], "What an unusable series does."),
    "freq": _option(str, "Such as 30min, h, B or MS.", _AXIS),
    "timezone": _option(str, "Such as Europe/Berlin.", _AXIS),
    "time_unit": _option(Literal["s", "ms"], "Read numeric times as epoch times.", _AXIS),
    "end": _option(str, "Pad or cut every series to this time.", _AXIS),
    "absent": _option(Literal["missing", "zero"], "What a step with no row means.", _AXIS),
    "duplicates": _option(Literal["error", "last"], "What a repeated time means.", _AXIS),
    "id_columns": _option(list[str], "The columns that tell series apart.", _READING),
    "time_column": _option(str, "The column of times.", _READING),
    "value_columns": _option(list[str], "The columns to work on.", _READING),
    "layout": _option(Literal["wide", "daily"], "Whether columns 1 to 24 are series or hours.", _READING),
    "date_order": _option(Literal["dmy", "mdy", "ymd"], "How to read 01/02/03.", _READING),
    "date_format": _option(str, "As for strptime, or: number.", _READING),
    "decimal": _option(Literal["point", "comma"], "The decimal mark.", _READING),
    "delimiter": _option(str, "What separates fields.", _READING),
    "encoding": _option(str, "If not UTF-8: cp1252, utf-16, ...", _READING),
    "sheet": _option(str, "The workbook's sheet.", _READING),
    "header_row": _option(int, "The row of column names, or 0 for none.", _READING),
}
_PAINTING = {
    "quantiles": _option(str, "Levels, as in 0.05,0.5,0.95."),
    "bounds": _option(str, "LOW,HIGH. Either may be left out."),
    "covariates": _option(list[str], "Columns that inform the values.", _READING),
    "seed": _option(int, "Of the noise, for a model that samples."),
    "steps": _option(int, "Of the diffusion."),
    "samples": _option(int, "Images to sample, for a model that samples."),
}
_HORIZON = {"horizon": Annotated[int, typer.Option(min=1, help="Steps ahead.")]}


def _command(route: str, summary: str, **own: Any) -> Callable[..., None]:
    """Typer reads a command's options from its signature, so the shared ones are put there."""

    def command(**options: Any) -> None:
        from timeomni.cli.running import run

        run(route, **{name: value for name, value in options.items() if value is not None})

    file = Annotated[Path, typer.Argument(help="CSV, Parquet or xlsx, or - for standard input.")]
    command.__annotations__ = {"file": file, **own, **_SHARED}
    unset = {"file": inspect.Parameter.empty, "horizon": inspect.Parameter.empty}
    command.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=unset.get(name))
            for name, kind in command.__annotations__.items()
        ]
    )
    return app.command(route, help=summary)(command)


_command(
    "forecast",
    "Continue each series of a table.",
    **_HORIZON,
    level_change=_option(float, "Your own outlook: 0.1 is 10% higher at every step."),
    trend_change=_option(float, "Likewise, growing to this much at the last step."),
    amplitude_change=_option(float, "Likewise, for the main cycle's swing."),
    mean=_option(bool, "Add each step's mean."),
    total_over=_option(int, "Add the sum of this many first steps."),
    **_PAINTING,
)
_command("impute", "Fill a table's gaps.", max_gap=_option(int, "Longer gaps stay empty."), **_PAINTING)
_command(
    "understand",
    "Describe each series of a table, and find its anomalies.",
    rows=_option(Literal["series", "anomalies", "answers"], "What a row of the answer stands for."),
    questions=_option(list[str], "Such as anomaly, trend:-1 or compare:1:-1.", None, "--ask"),
    sensitivity=_option(float, "From 0 to 1."),
    last=_option(int, "Judge only these last steps."),
)
_command(
    "backtest",
    "Measure errors on a table's own history, beside a plain baseline.",
    **_HORIZON,
    windows=_option(int, "How many."),
    stride=_option(int, "Steps between windows."),
    task=_option(Literal["forecast", "impute"], "What to test."),
    rows=_option(Literal["series", "steps"], "What a row of the answer stands for."),
    known_covariates=_option(list[str], "Covariates that a window may see ahead.", _READING),
    **_PAINTING,
)
