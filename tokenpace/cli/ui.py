"""`tokenpace ui`"""

from typing import Annotated

from typer import Option

from tokenpace.cli.engine_options import ModelFlags, RouterOption
from tokenpace.cli.terminal import say
from tokenpace.emulator.errors import require_extra, why_no_real_models


def ui(
    models: ModelFlags,
    port: Annotated[
        int | None, Option(envvar="GRADIO_SERVER_PORT", min=1, max=65535, show_default="the first free from 7860")
    ] = None,
    host: Annotated[str | None, Option(envvar="GRADIO_SERVER_NAME", show_default="loopback")] = None,
    router: RouterOption = "mlp",
    public: Annotated[bool, Option("--public", help="Let visitors use only the models named here.")] = False,
    open_browser: Annotated[bool, Option("--open", help="Open the page in a browser.")] = False,
    allow_host: Annotated[
        list[str] | None,
        Option(envvar="TOKENPACE_ALLOW_HOST", metavar="NAME", help="A name under which it is reached. Repeatable."),
    ] = None,
) -> None:
    """Start the playground."""
    require_extra("app", "The playground", runs_models=False)
    if reason := why_no_real_models():
        say(reason)
    from tokenpace.ui.start.page import launch

    launch(models, router, host, port, public, open_browser, allow_host or ())
