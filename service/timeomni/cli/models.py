"""The commands that make and convert models."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def train(
    out: Annotated[Path, typer.Option(help="Gets the weights and a checkpoint. Run the command again to resume.")],
    steps: Annotated[int, typer.Option(min=1)] = 3000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    start: Annotated[Path | None, typer.Option("--from", help="A model folder to continue from.")] = None,
    learning_rate: Annotated[float, typer.Option(min=0)] = 3e-3,
    bfloat16: Annotated[bool, typer.Option(help="Faster on a CPU that has it, and far slower on one without.")] = False,
    compile: Annotated[bool, typer.Option(help="Needs a C++ compiler. Pays off after some thousand steps.")] = False,
) -> None:
    """Train `mini` on synthetic series."""
    from timeomni.models.device import choose_device
    from timeomni.settings import load_settings
    from timeomni.training.progress import show
    from timeomni.training.trainer import Recipe, train

    recipe = Recipe(steps, seed, learning_rate, bfloat16, compile)
    show(train(recipe, out, start, device=choose_device(load_settings().device)), steps)
    typer.echo(f"Serve it with TIMEOMNI_MODEL={out}")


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
