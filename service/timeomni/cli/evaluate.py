"""The command that scores a model and its presets."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

Task = StrEnum("Task", ["forecast", "impute"])
Precision = StrEnum("Precision", ["fp32", "bf16", "fp8"])
Thought = StrEnum("Thought", ["decoded", "reference", "templated", "off"])


@app.command()
def evaluate(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Of CSV, Parquet or xlsx tables.")],
    horizon: Annotated[int, typer.Option(min=1, help="Steps in each window.")],
    windows: Annotated[int, typer.Option(min=1, help="Of each series, from its end.")] = 3,
    task: Task = Task.forecast,
    multivariate: Annotated[bool, typer.Option(help="The series of a table may inform each other.")] = False,
    samples: Annotated[int | None, typer.Option(min=1, help="timeomni-vl needs 9 for nCRPS and coverage.")] = None,
    steps: Annotated[list[int] | None, typer.Option(min=1, help="Repeat it to compare.")] = None,
    thought: Annotated[list[Thought] | None, typer.Option(help="Repeat it to compare.")] = None,
    precision: Annotated[list[Precision] | None, typer.Option(help="Repeat it to compare.")] = None,
    url: Annotated[str | None, typer.Option(help="A running service. Without it, TIMEOMNI_MODEL is started.")] = None,
    model: Annotated[str | None, typer.Option(help="Which of the served models.")] = None,
    detail: Annotated[bool, typer.Option(help="Add a row for each table.")] = False,
) -> None:
    """Print nMASE, nCRPS and coverage on a folder of tables as CSV, for every combination of the presets."""
    import csv
    import sys

    from timeomni.evaluation.presets import Preset, compare
    from timeomni.evaluation.scores import COLUMNS, overall, read_folder

    presets = Preset.combinations(precision, thought, steps)
    options = {"horizon": horizon, "windows": windows, "task": task, "multivariate": multivariate}
    results = compare(read_folder(folder), presets, url, **options, samples=samples, model=model)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for order, (preset, scores, seconds) in enumerate(results):
        if not order:
            writer.writerow([*Preset._fields, "table", *COLUMNS, "seconds"])
        for name, row in scores.iterrows():
            if row["left out"]:
                typer.echo(f"{name}: {row['left out']} left out. The first: {row['reason']}", err=True)
            if detail:  # a path, so that no spreadsheet takes a file's name for a formula
                writer.writerow([*preset, f"./{name}", *(_cell(row[column]) for column in COLUMNS), ""])
        writer.writerow([*preset, "all", *map(_cell, overall(scores).values()), round(seconds, 1)])
        sys.stdout.flush()  # the next preset may take hours


def _cell(number: float) -> float | None:
    from math import isnan

    return None if isnan(number) else round(number, 4)
