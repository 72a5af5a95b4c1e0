"""What programs may rely on. `released_surface.txt` only ever grows: print `surface()` to see a new line."""

import inspect
from pathlib import Path

from typer.main import get_command

import tokenpace
from emulator.analysis.compare import Comparison
from emulator.records.run import Metrics
from routing.engine.batcher import EngineMetrics
from routing.engine.memory import MemoryMetrics
from routing.engine.request import Update
from tokenpace.cli import app
from tokenpace.mock import MockServer
from tokenpace.server.apis import COUNTERS, WRITERS

INTERNAL = ("Engine.encode", "Engine.request", "Engine.start")
"""What our own front ends use of the engine. It is not documented, and may change."""
RESULTS = (Metrics, Comparison, Update, EngineMetrics, MemoryMetrics, MockServer)


def call(name, function):
    """Its parameters in order, with = after those that have a default."""
    parameters = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("Ellipsis", "")


def python_lines(name, value):
    if not inspect.isclass(value):
        yield call(name, value)
    elif issubclass(value, Exception):
        yield f"{name}: {' '.join(base.__name__ for base in value.__bases__)}"
    elif hasattr(value, "model_fields"):
        yield f"{name}: {' '.join(value.model_fields)}"
    else:
        if value is not tokenpace.Backend:
            yield call(name, value)
        for member, each in vars(value).items():
            if not member.startswith("_") and isinstance(each, property):
                yield f"{name}.{member}"
            elif not member.startswith("_") and inspect.isfunction(each):
                yield call(f"{name}.{member}", each)


def command_lines(name, command):
    for word, child in getattr(command, "commands", {}).items():
        yield from command_lines(f"{name} {word}", child)
    flags = [flag for each in command.params if not each.hidden for flag in each.opts + each.secondary_opts]
    yield " ".join([f"{name}:", *sorted(flags)])


def surface():
    named = {name: getattr(tokenpace, name) for name in tokenpace.__all__} | {each.__name__: each for each in RESULTS}
    lines = [line for name, value in named.items() for line in python_lines(name, value)]
    lines = [line for line in lines if not line.startswith(INTERNAL)]
    return [
        *lines,
        *command_lines("tokenpace", get_command(app)),
        *(f"POST {route}" for route in (*WRITERS, *COUNTERS)),
    ]


def test_the_public_surface_is_the_released_one():
    assert surface() == Path(__file__).with_name("released_surface.txt").read_text().splitlines()
