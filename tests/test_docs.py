"""The manual's `sh` and `python` blocks run as written, and print what the `output` block after each one shows.

Blocks that need a large model or an account are `text`.
"""

import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from itertools import pairwise

import pytest

from benchmarks.support.processes import free_port, serving
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Each block with the output shown for it. The commands that set up the playground and the tests are left out."""
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [
        (language, code, shown if following == "output" else "")
        for (language, code), (following, shown) in pairwise([*found, ("", "")])
        if language in ("sh", "python") and "scripts/" not in code
    ]


def pattern(line):
    """A number stands for any number, a run of spaces for any, and three dots for anything."""
    parts = re.split(r"(\.\.\.|\d(?:[\d,.]*\d)?|\s+)", line.strip())
    loose = {".": ".*", " ": r"\s+"} | dict.fromkeys("0123456789", r"\d[\d,.]*")
    return "".join(loose[part[0]] if index % 2 else re.escape(part) for index, part in enumerate(parts))


def missing_lines(shown, printed):
    return [line for line in shown.splitlines() if not re.search(pattern(line), printed)]


def test_a_line_that_was_not_printed_is_noticed():
    assert missing_lines("TTFT  400 ms ... done\nTPOT 2.5 ms", "TTFT 1,203.5 ms and done. TPOT –") == ["TPOT 2.5 ms"]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_commands_print_what_the_manual_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ports = {}

    def with_free_ports(code):
        return re.sub(r"(?<=:|\s)(?<!ms )800\d\b", lambda port: ports.setdefault(port[0], str(free_port())), code)

    with ExitStack() as servers:
        for language, code, shown in examples(page):
            assert shown, f"The manual shows no output for:\n{code}"
            code, printed = with_free_ports(code), ""
            lines = code.replace("\\\n", "").splitlines() if language == "sh" else []
            for command in [["-m", *shlex.split(line, comments=True)] for line in lines] or [["-c", code]]:
                if command[1:3] == ["tokenpace", "serve"]:
                    url = f"http://127.0.0.1:{command[command.index('--port') + 1]}"
                    log = tmp_path / f"server-{len(ports)}.log"
                    output = servers.enter_context(log.open("w"))
                    servers.enter_context(serving([sys.executable, *command], f"{url}/health", output))
                    printed += log.read_text()
                else:
                    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
                    assert done.returncode == 0, f"{command}\n{done.stderr}"
                    printed += done.stdout + done.stderr
            assert not missing_lines(shown, printed), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], anchor
