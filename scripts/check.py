"""Sets up what the tests need, then runs the linters and the tests. Arguments go to pytest."""

import os
import shutil
import subprocess
import sys

from environment import PYTHON, ROOT, ensure_installed, run

# One worker starts on the playground's tests, which take longest, while the other runs the rest.
_TWO_WORKERS = ("--numprocesses", "2", "--dist", "loadgroup", "--no-loadscope-reorder")


def check_javascript() -> None:
    npm = shutil.which("npm") or sys.exit(
        "The JavaScript checks need Node.js 20 or later. Install it, then run this again."
    )
    for arguments in (["install", "--silent", "--no-audit", "--no-fund"], ["run", "--silent", "check"]):
        if status := subprocess.call([npm, *arguments], cwd=ROOT):
            sys.exit(status)


def set_up() -> None:
    torch = next(line for line in (ROOT / "requirements.txt").read_text().split() if line.startswith("torch=="))
    ensure_installed(
        # The pinned torch goes first, or the extra's open range would bring a build of several gigabytes.
        ["pip", "install", "--no-compile", torch, "uv"],
        # uv is several times as fast as pip, and its cache then serves the tests that install tokenpace.
        ["uv", "pip", "install", "--python", str(PYTHON), "--editable", ".[app,torch,video,voice,dev]"],
    )


if __name__ == "__main__":
    # The tests start hundreds of processes, and each would compile all that it imports again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    set_up()
    run("scripts/lint.py")
    check_javascript()
    run("-m", "pytest", *_TWO_WORKERS, *sys.argv[1:])
