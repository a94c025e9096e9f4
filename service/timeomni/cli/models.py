"""The commands that make and convert models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from timeomni.series.series import Series

app = typer.Typer()

ReadingOptions = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", metavar="NAME=VALUE", help="How to read the table, as in -o freq=D -o absent=zero."),
]
Corpus = Annotated[
    list[Path] | None, typer.Option(help="A folder of real series, as Parquet files or wheels. It may be repeated.")
]


@app.command()
def train(
    out: Annotated[Path, typer.Option(help="Gets the weights and a checkpoint. Run the command again to resume.")],
    steps: Annotated[int, typer.Option(min=1)] = 3000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    start: Annotated[Path | None, typer.Option("--from", help="A model folder to continue from.")] = None,
    corpus: Corpus = None,
    workers: Annotated[int, typer.Option(min=0, help="Processes that draw samples. The result is the same.")] = 0,
    learning_rate: Annotated[float, typer.Option(min=0)] = 3e-3,
    bfloat16: Annotated[bool, typer.Option(help="Faster on a CPU that has it, and far slower on one without.")] = False,
    keep_reasoner: Annotated[bool, typer.Option(help="Train the mixer alone.")] = False,
) -> None:
    """Train the reasoner and the mixer of `mini` on synthetic series, and on real ones if --corpus is given."""
    from timeomni.models.device import choose_device
    from timeomni.settings import load_settings
    from timeomni.training.corpus import digest_of, read_corpus
    from timeomni.training.panel import split
    from timeomni.training.progress import show
    from timeomni.training.sources import corpus_source, synthetic_source
    from timeomni.training.trainer import Recipe, train

    panels = read_corpus(corpus or [])
    recipe = Recipe(steps, seed, learning_rate, bfloat16, keep_reasoner, digest_of(panels))
    training, held_back = split(panels)
    source = corpus_source(training) if training else synthetic_source
    judge = corpus_source(held_back, synthetic_share=0) if held_back else None
    show(train(recipe, out, start, source, choose_device(load_settings().device), workers, judge), steps)
    typer.echo(f"Serve it with TIMEOMNI_MODEL={out}")


@app.command()
def train_blend(
    out: Annotated[Path, typer.Option(help="Gets the weights and the examples. Run the command again to resume.")],
    start: Annotated[Path, typer.Option("--from", help="The model folder whose reasoner and mixer are kept.")],
    corpus: Corpus = None,
    shards: Annotated[int, typer.Option(min=2, help="Of about 200 examples each.")] = 240,
    steps: Annotated[int, typer.Option(min=2)] = 8000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Train all of `mini` that follows the mixer: what the reasoner says ahead, the blender, and the flow."""
    from timeomni.models.device import choose_device
    from timeomni.settings import load_settings
    from timeomni.training.blend_trainer import BlendRecipe, train_blend
    from timeomni.training.corpus import read_corpus
    from timeomni.training.progress import show

    recipe, device = BlendRecipe(shards, steps, seed), choose_device(load_settings().device)
    show(train_blend(recipe, out, start, read_corpus(corpus or []), device), recipe.total)
    typer.echo(f"Serve it with TIMEOMNI_MODEL={out}")


@app.command()
def finetune(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A CSV, Parquet or xlsx table.")],
    out: Annotated[Path, typer.Option(help="A new folder for the model.")],
    horizon: Annotated[int | None, typer.Option(min=1, help="Steps to judge it on. One cycle if absent.")] = None,
    steps: Annotated[int, typer.Option(min=1)] = 400,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    learning_rate: Annotated[float, typer.Option(min=0)] = 4e-4,
    option: ReadingOptions = None,
) -> None:
    """Adapt `mini`, or the first folder in TIMEOMNI_MODEL, to your own series."""
    from timeomni.errors import InvalidInput
    from timeomni.models.catalogue import served_models
    from timeomni.models.device import choose_device
    from timeomni.models.mini.model import Mini
    from timeomni.settings import load_settings
    from timeomni.training.finetune import finetune
    from timeomni.training.progress import show
    from timeomni.training.trainer import Recipe

    settings = load_settings()
    base = next((model for model in served_models(settings).values() if isinstance(model, Mini)), None)
    if base is None:
        raise InvalidInput("Only `mini` can be fine-tuned. Unset TIMEOMNI_MODEL.")
    recipe, device = Recipe(steps, seed, learning_rate), choose_device(settings.device)
    verdict = finetune(
        _own_series(file, option), base.folder, out, horizon, recipe, device, lambda run: show(run, steps)
    )
    typer.echo(
        f"It kept the {'fine-tuned' if verdict.kept_tuned else 'base'} weights, which did better on the earlier "
        f"held-back windows.\nMASE on the {verdict.windows:,} later ones, of {verdict.series:,} series: "
        f"{verdict.before:.3f} with the base weights, {verdict.after:.3f} with the fine-tuned ones.\n"
        f"Serve them with TIMEOMNI_MODEL={out}"
    )


@app.command()
def suite(
    out: Annotated[Path, typer.Option(help="A new folder for the JSONL files and the images.")],
    file: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, help="Synthetic series if absent.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="Samples. Half are forecasts, and half are imputations.")] = 100,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    option: ReadingOptions = None,
) -> None:
    """Write samples with rule-derived questions and chains of thought, in the authors' layout."""
    from rich.console import Console
    from rich.progress import track

    from timeomni.training.sources import own_source, synthetic_source
    from timeomni.training.suite import write_suite

    source = own_source(_own_series(file, option)) if file else synthetic_source
    written = track(
        write_suite(source, out, count, seed), "Writing", count, console=Console(stderr=True), transient=True
    )
    typer.echo(f"Wrote {len(list(written)):,} samples to {out}")


@app.command()
def export_vllm(out: Annotated[Path, typer.Argument(help="A folder to write to.")]) -> None:
    """Write the reasoner of TIMEOMNI_MODEL in a form that vLLM serves."""
    import json

    from timeomni.models.catalogue import served_models
    from timeomni.settings import load_settings

    model = next(iter(served_models(load_settings()).values()))
    options = {"model": str(out.resolve()), "served-model-name": model.served_name(), **model.export_for_vllm(out)}
    (out / "vllm.yaml").write_text(json.dumps(options, indent=2))  # JSON is YAML
    typer.echo(f"vllm serve --config {out / 'vllm.yaml'}")


def _own_series(file: Path, options: list[str] | None) -> list[Series]:
    """The table's series on their grids, read exactly as the API reads them."""
    from timeomni.models.mini.model import Mini
    from timeomni.settings import load_settings
    from timeomni.tasks import Impute
    from timeomni.tasks.from_table import TableRequest
    from timeomni.tasks.intake import take_in

    texts: dict[str, list[str]] = {}
    for name, _, text in (option.partition("=") for option in options or ()):
        texts.setdefault(name, []).append(text)
    model, settings = Mini(), load_settings()
    table = TableRequest(Impute.request_type, file.read_bytes(), texts, settings)
    intake = take_in(table.request, Impute.of(table.request, model), model, settings)
    table.add_notices(intake.usable)
    for _, error in intake.skipped:
        typer.echo(error, err=True)
    for series in intake.usable:
        for notice in series.notices:
            typer.echo(f"{series.name}: {notice.message}", err=True)
    return intake.usable
