"""Real installs outside the checkout. The other tests have every extra, which hides what one install lacks."""

import os
import shlex
import subprocess
import sys
import venv
import zipfile

import httpx2
import pytest

from benchmarks.support.processes import free_port, serving
from tests.conftest import ROOT

needs_git = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this copy is not a git repository")


def run_module(*arguments):
    """uv's cache has every library if scripts/check.py filled it. Online, uv would ask the index for each again."""
    command = [sys.executable, "-m", *arguments, "--quiet"]
    if subprocess.run(command, env=os.environ | {"UV_OFFLINE": "1"}, capture_output=True).returncode:
        subprocess.run(command, check=True)


class Install:
    """uv fills it, in a tenth of pip's time."""

    def __init__(self, folder, requirement):
        venv.create(folder / ".venv")
        self.folder = folder
        self.python = folder / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        run_module("uv", "pip", "install", "--python", self.python, requirement)

    def run(self, *arguments):
        return subprocess.run([self.python, *map(str, arguments)], cwd=self.folder, capture_output=True, text=True)

    def tokenpace(self, *arguments):
        return self.run("-m", "tokenpace", *arguments)

    def cure(self, *arguments):
        """The words of the command that a missing extra's message gives."""
        refused = self.tokenpace(*arguments)
        assert refused.returncode == 2, refused.stderr
        return shlex.split(refused.stderr.partition(" extra. To add it, run: ")[2].replace("\\", "/"))


@pytest.fixture(autouse=True)
def away_from_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a wheel")
    run_module("uv", "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@needs_git
def test_the_wheel_holds_every_asset(wheel):
    tracked = subprocess.check_output(["git", "ls-files", "assets"], cwd=ROOT, text=True).splitlines()
    with zipfile.ZipFile(wheel) as archive:
        assert {f"tokenpace/{path}" for path in tracked} - set(archive.namelist()) == set()


def test_the_wheel_installs_only_tokenpace(wheel):
    with zipfile.ZipFile(wheel) as archive:
        folders = {name.partition("/")[0] for name in archive.namelist()}
    assert {folder for folder in folders if not folder.endswith(".dist-info")} == {"tokenpace"}


def test_a_project_may_have_its_own_routing_and_emulator(tmp_path):
    for name in ("routing", "emulator"):
        (tmp_path / f"{name}.py").write_text("OWN = True")
    program = "import routing, tokenpace; tokenpace.Engine, tokenpace.emulate; import emulator; print(emulator.OWN)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "True\n"


def test_the_wheel_works_alone_and_then_with_video(tmp_path, wheel):
    install = Install(tmp_path, wheel)
    assert all(install.run("-c", f"import {name}").returncode for name in ("app", "assets", "onnxruntime"))
    for command in (
        ("emulate", "--text", "One two", "--ttft-ms", 50, "--out", "run.json"),
        ("fit", "run.json", "--out", "twin.json"),
        ("export", "run.json", "--out", "run.html"),
        ("export", "--site", "site"),
        ("estimate", "--model", "llama 3.1 8b", "--device", "m2 air"),
        ("cache",),
        ("--help",),  # This imports every command.
    ):
        assert (done := install.tokenpace(*command)).returncode == 0, done.stderr
    url = f"http://127.0.0.1:{(port := free_port())}"
    with serving([install.python, "-P", "-m", "tokenpace", "serve", "--port", port, "--ttft-ms", 1], f"{url}/health"):
        assert install.tokenpace("measure", url, "--model", "any", "--max-tokens", 2).returncode == 0
    assert install.cure("generate", "Hi")[-1] == f"{wheel.as_posix()}[app]"
    run_module(*install.cure("export", "run.json", "--out", "run.gif"))
    assert install.tokenpace("export", "run.json", "--out", "run.gif", "--fps", 2).returncode == 0


def check_the_page(*command):
    url = f"http://127.0.0.1:{(port := free_port())}"
    with serving([*command, "--port", port], url):
        assert "Recorded earlier" in httpx2.get(f"{url}/config").text


@needs_git
def test_a_git_url_gives_the_app_without_torch_and_a_clone_sets_itself_up(tmp_path, tiny_pair, monkeypatch):
    install = Install(tmp_path, f"git+{ROOT.as_uri()}")
    cure = install.cure("ui")
    assert cure[-1].startswith("tokenpace[app] @ git+file://localhost/")
    run_module(*cure)
    monkeypatch.setenv("TOKENPACE_CACHE", str(tmp_path / "cache"))
    assert install.run("-c", "import torch").returncode
    for mode in ("routed", "speculative"):
        done = install.tokenpace("generate", "Hi", "--mode", mode, "--small", tiny_pair[0], "--large", tiny_pair[1])
        assert done.returncode == 0, done.stderr
    check_the_page(install.python, "-P", "-m", "tokenpace", "ui")

    # The clone inherits these libraries, or pip would spend a minute on fetching and compiling them again.
    run_module("uv", "pip", "install", "--python", install.python, f"{ROOT}[video,voice]")
    subprocess.run(["git", "clone", "--quiet", ROOT, clone := tmp_path / "clone"], check=True)
    (tmp_path / ".venv").rename(clone / ".venv")
    check_the_page(sys.executable, clone / "scripts" / "playground.py")
    assert list(clone.glob(".venv/installed-*"))
