"""Real installs outside the checkout. The other tests have every extra, which hides what one install lacks."""

import os
import subprocess
import sys
import venv

import httpx2
import pytest

from benchmarks.support.processes import free_port, serving
from tests.conftest import ROOT


class Install:
    def __init__(self, folder):
        venv.create(folder / "env")
        self.folder, self.python = folder, folder / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

    def add(self, requirement):
        pip = [sys.executable, "-m", "pip", "--python", self.python]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", requirement], check=True)

    def run(self, *arguments):
        return subprocess.run([self.python, *map(str, arguments)], cwd=self.folder, capture_output=True, text=True)

    def tokenpace(self, *arguments):
        return self.run("-m", "tokenpace", *arguments)


def test_the_wheel_works_alone_and_then_with_video(tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
    install, wheel = Install(tmp_path), next(tmp_path.glob("*.whl"))
    install.add(wheel)
    assert all(install.run("-c", f"import {name}").returncode for name in ("app", "assets", "onnxruntime"))
    for command in (
        ("emulate", "--text", "One two", "--ttft-ms", 50, "--out", "run.json"),
        ("fit", "run.json", "--out", "twin.json"),
        ("export", "run.json", "--out", "run.html"),
        ("cache",),
    ):
        assert (done := install.tokenpace(*command)).returncode == 0, done.stderr
    url = f"http://127.0.0.1:{(port := free_port())}"
    with serving([install.python, "-P", "-m", "tokenpace", "serve", "--port", port, "--ttft-ms", 1], f"{url}/health"):
        assert install.tokenpace("measure", url, "--model", "any", "--max-tokens", 2).returncode == 0
    assert 'needs the "app" extra' in install.tokenpace("generate", "Hi").stderr
    assert 'needs the "video" extra' in install.tokenpace("export", "run.json", "--out", "run.gif").stderr
    install.add(f"{wheel}[video]")
    assert install.tokenpace("export", "run.json", "--out", "run.gif", "--fps", 2).returncode == 0


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this copy is not a git repository")
def test_the_app_extra_from_a_git_url_runs_the_page_and_models_without_torch(tmp_path, tiny_pair, monkeypatch):
    install = Install(tmp_path)
    install.add(f"tokenpace[app] @ git+{ROOT.as_uri().replace('file://', 'file://localhost')}")
    monkeypatch.setenv("TOKENPACE_CACHE", str(tmp_path / "cache"))
    assert install.run("-c", "import torch").returncode
    for mode in ("routed", "speculative"):
        done = install.tokenpace("generate", "Hi", "--mode", mode, "--small", tiny_pair[0], "--large", tiny_pair[1])
        assert done.returncode == 0, done.stderr
    url = f"http://127.0.0.1:{(port := free_port())}"
    with serving([install.python, "-P", "-m", "tokenpace", "ui", "--port", port], url):
        assert "Recorded earlier" in httpx2.get(f"{url}/config").text
