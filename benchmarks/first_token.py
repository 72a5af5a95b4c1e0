"""A newcomer's wait for the default pair, with the downloads in place and nothing converted."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer
from tokenpace.emulator.progress import ignore_progress
from tokenpace.routing.checkpoints.checkpoint import open_checkpoint
from tokenpace.routing.machine import describe_machine
from tokenpace.routing.settings import LARGE_MODEL, LIGHT_LARGE_MODEL, SMALL_MODEL

_OURS = Path(__file__).resolve().parents[1]
_COMMAND = [sys.executable, "-m", "tokenpace", "generate", "Why is the sky blue? Answer in three sentences."]


def _wait(checkout: Path) -> str:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": str(checkout), "TOKENPACE_CACHE": cache}
        started = time.perf_counter()
        pipe = subprocess.PIPE
        with subprocess.Popen(_COMMAND, cwd=checkout, env=environment, stdout=pipe, stderr=pipe) as process:
            assert process.stdout and process.stderr
            meanwhile = next((line for line in process.stderr if b"not ready yet" in line), None)
            preview_s = time.perf_counter() - started
            if not process.stdout.read(1):
                raise SystemExit(f"The run in {checkout} wrote nothing.")
            first_token_s = time.perf_counter() - started
            process.communicate()
    preview = f" After {preview_s:.0f} s: {meanwhile.decode().strip()}" if meanwhile else ""
    return f"The first token came after {first_token_s:.0f} s.{preview}"


def main(
    against: Annotated[Path | None, typer.Option(help="Another checkout, to take turns with.")] = None, rounds: int = 3
) -> None:
    for model in (SMALL_MODEL, LIGHT_LARGE_MODEL, LARGE_MODEL):
        open_checkpoint(model).fetch_weights(ignore_progress)
    for _ in range(rounds):
        print(_wait(_OURS), flush=True)
        if against:
            print(f"In {against}: {_wait(against.resolve())}")
    print(describe_machine())


if __name__ == "__main__":
    typer.run(main)
