"""`tokenpace router`"""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from emulator.errors import require_extra
from emulator.prompts import read_prompts
from routing.settings import Generation, ModelPair, Routing
from tokenpace.cli.generate import load
from tokenpace.cli.model_options import with_model_options
from tokenpace.cli.terminal import format_table, progress_display, say, writable
from tokenpace.summaries import Table

app = Typer(help="Train the MLP that decides which tokens to escalate.", no_args_is_help=True)


@app.command()
@with_model_options
def train(
    models: ModelPair,
    prompts: Annotated[Path, Option(help='One prompt a line, or JSON Lines with a "prompt" field.')],
    limit: Annotated[int | None, Option(min=1, help="Use only the first so many prompts.")] = None,
    max_tokens: Annotated[int, Option(min=1, help="The longest reply to label.")] = 128,
    out: Annotated[
        Path | None, Option(help="Save the router here.", show_default="where `mlp` finds it", callback=writable)
    ] = None,
) -> None:
    """Label replies with both models and train a router for the pair. An interrupted job resumes."""
    texts = read_prompts(prompts)[:limit]
    require_extra("torch", "Training a router")
    from routing.router.choosing import trained_router_path
    from routing.router.training import train_router

    pair = load(Generation(models=models, routing=Routing(router="top1", threshold=0))).policy.models
    with progress_display() as on_progress:
        router = train_router(pair["small"], pair["large"], texts, prompts, max_tokens, on_progress)
    out = out or trained_router_path(models)
    out.parent.mkdir(parents=True, exist_ok=True)
    router.save(out)
    held_out = router.card.held_out
    rows = [[name, f"{value:.3f}"] for name, value in held_out["auroc"].items()]
    print(
        format_table(Table(f"Predicting disagreement on {held_out['tokens']:,} held-out tokens", ["", "AUROC"], rows))
    )
    say(f"Trained on {router.card.data['tokens']:,} labelled tokens in all, and saved to {out}")
