"""`tokenpace router` and `tokenpace head`"""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from tokenpace.cli.engine_options import ModelFlags, RouterOption
from tokenpace.cli.terminal import format_table, loading_display, say, show_parts, warn, writable
from tokenpace.emulator.files.writing import write_atomically
from tokenpace.emulator.validation import number_list
from tokenpace.jobs.loading import download_sizes
from tokenpace.jobs.training import (
    EvaluationRequest,
    Trained,
    TrainingRequest,
    evaluate_router,
    train_head,
    train_router,
)
from tokenpace.reports.formatting import Table
from tokenpace.routing.settings import Generation, HeadTraining

router_app = Typer(help="Train and evaluate the MLP that decides which tokens to escalate.", no_args_is_help=True)
head_app = Typer(help="Train the EAGLE-style head that drafts for a large model.", no_args_is_help=True)

_USUAL = HeadTraining()

PromptsOption = Annotated[
    Path | None,
    Option(help='One prompt a line, or JSON Lines with a "prompt" field.', show_default="a small set of ours"),
]
LimitOption = Annotated[int | None, Option(min=1, help="Use only the first so many prompts.")]


@router_app.command("train")
def router_train(
    models: ModelFlags,
    prompts: PromptsOption = None,
    limit: LimitOption = None,
    max_tokens: Annotated[int, Option(min=1, help="The longest reply to label.")] = 128,
    out: Annotated[
        Path | None, Option(help="Save the router here.", show_default="where `mlp` finds it", callback=writable)
    ] = None,
) -> None:
    """Label replies with both models and train a router for the pair. An interrupted job resumes."""
    with loading_display(download_sizes(Generation(models=models))) as on_progress:
        trained = train_router(TrainingRequest(models, prompts, limit, out), max_tokens, on_progress)
    title = f"Predicting disagreement on {trained.held_out['tokens']:,} held-out tokens"
    rows = [[name, f"{value:.3f}"] for name, value in trained.held_out["auroc"].items()]
    print(format_table(Table(title, ["", "AUROC"], rows)))
    _say_saved(trained)


@router_app.command("eval")
def router_eval(
    models: ModelFlags,
    prompts: PromptsOption = None,
    limit: Annotated[int | None, Option(min=1, help="Use only so many prompts, evenly spread.")] = None,
    max_tokens: Annotated[int, Option(min=1, help="The longest reply to a prompt.")] = 128,
    router: RouterOption = "mlp",
    problems: Annotated[Path | None, Option(help='JSON Lines with a "prompt" and a number as "answer".')] = None,
    problem_limit: Annotated[int, Option(min=1, help="Use only the first so many problems.")] = 100,
    shares: Annotated[str, Option(metavar="X[,X...]", help="At which the problems are answered.")] = "0.15,0.25",
    out: Annotated[Path | None, Option(help="Save the results as JSON.", callback=writable)] = None,
) -> None:
    """Compare routers at equal shares: agreement, speed, and right answers. An interrupted job resumes."""
    request = EvaluationRequest(
        models, router, prompts, limit, max_tokens, problems, problem_limit, number_list(shares)
    )
    with loading_display(download_sizes(Generation(models=models))) as on_progress:
        result, notes = evaluate_router(request, on_progress)
    from tokenpace.scene.views.routing_curves import evaluation_notes, evaluation_tables  # It needs the app extra.

    warn(notes)
    show_parts(*evaluation_tables(result), evaluation_notes(result))
    if out:
        write_atomically(out, result.model_dump_json() + "\n")


@head_app.command("train")
def head_train(
    models: ModelFlags,
    prompts: PromptsOption = None,
    limit: LimitOption = None,
    max_tokens: Annotated[int, Option(help="The longest reply to learn from.")] = _USUAL.max_tokens,
    routed_text: Annotated[
        bool, Option("--routed-text", help="Learn from the replies that `router train` labels, and share its work.")
    ] = False,
    epochs: int = _USUAL.epochs,
    width: Annotated[int, Option(help="Of the head's layer.")] = _USUAL.width,
    draft_tokens: Annotated[int, Option(help="The size of the head's vocabulary.")] = _USUAL.draft_tokens,
    out: Annotated[
        Path | None, Option(help="Save the head here.", show_default="where `eagle` finds it", callback=writable)
    ] = None,
) -> None:
    """Have the large model answer prompts, and train a head on its hidden states. An interrupted job resumes."""
    plan = HeadTraining.checked(
        max_tokens=max_tokens, epochs=epochs, width=width, draft_tokens=draft_tokens, device=models.device
    )
    with loading_display(
        download_sizes(Generation(mode="routed" if routed_text else "large", models=models))
    ) as on_progress:
        trained = train_head(TrainingRequest(models, prompts, limit, out), plan, routed_text, on_progress)
    held_out = trained.held_out
    print(
        f"Its first guess is right for {held_out['first_guess_right']:.1%} of {held_out['tokens']:,} held-out tokens."
    )
    _say_saved(trained)


def _say_saved(trained: Trained) -> None:
    say(f"Trained on {trained.tokens:,} labelled tokens in all, and saved to {trained.path}")
