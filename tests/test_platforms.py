"""Machines that CI does not have: uv resolves their installs from here, and a stand-in plays an older Mac."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from tokenpace.emulator.errors import why_no_real_models

from benchmarks.support.processes import free_port, serving
from tests.conftest import ROOT

# Unless told which Python to use, uv tries to download each version that it resolves for.
UV_COMPILE = (sys.executable, "-m", "uv", "pip", "compile", "--python", sys.executable, "--no-header", "--no-annotate")
README_EXTRAS = ("--extra", "app", "--extra", "video", "--extra", "voice")
# This one is pure Python, and is published as source alone.
WHEELS = ("--only-binary", ":all:", "--no-binary", "gruut-lang-en")

INTEL_MAC = """
import platform, sys
platform.mac_ver = lambda: ("15.3", ("", "", ""), "x86_64")
sys.modules["onnxruntime"] = None
from tokenpace.cli import main
main(sys.argv[1:])
"""


@pytest.fixture
def kept_answers(tmp_path, monkeypatch):
    """A mirror may not say that its answers keep, and uv would then ask its hundreds of questions for each platform."""
    _, index, *_ = subprocess.check_output([*UV_COMPILE, "--emit-index-url", "-"], input="", text=True).split()
    keep = '{api = "max-age=600", files = "max-age=600"}'
    (tmp_path / "uv.toml").write_text(f'index = [{{url = "{index}", default = true, cache-control = {keep}}}]')
    monkeypatch.chdir(tmp_path)


def resolved(*arguments, macos=""):
    command = [*UV_COMPILE, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": macos}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return dict(line.split("==") for line in done.stdout.splitlines())


def readmes_install(platform, macos, python):
    target = ("--python-platform", platform, "--python-version", python)
    return resolved(ROOT / "pyproject.toml", *README_EXTRAS, *WHEELS, *target, macos=macos)


def test_the_readmes_install_resolves_to_wheels_on_each_platform(kept_answers):
    runs_models = {
        ("aarch64-apple-darwin", "14.0", "3.13"): True,
        ("aarch64-apple-darwin", "13.0", "3.13"): False,
        ("x86_64-apple-darwin", "13.0", "3.11"): False,
        ("x86_64-pc-windows-msvc", "", "3.11"): True,
        ("aarch64-pc-windows-msvc", "", "3.13"): True,
        ("aarch64-manylinux_2_28", "", "3.12"): True,
    }
    first, *others = runs_models
    installs = [readmes_install(*first)]  # The others share most of its answers.
    with ThreadPoolExecutor(len(others)) as pool:
        installs += pool.map(lambda platform: readmes_install(*platform), others)
    runtimes = [tuple(map(int, versions.get("onnxruntime", "0").split("."))) for versions in installs]
    assert [runtime >= (1, 32) for runtime in runtimes] == list(runs_models.values())
    assert all("gradio" in versions for versions in installs)


def test_the_requirements_resolve_beside_what_a_space_adds(tmp_path, kept_answers):
    """A Space installs them in one command with these, and Gradio's mcp extra holds pydantic back."""
    (added := tmp_path / "space.txt").write_text("gradio[oauth,mcp]\nspaces\nuvicorn>=0.14.0\nwebsockets>=10.4\n")
    target = ("--python-platform", "x86_64-manylinux_2_28", "--python-version", "3.12")
    assert {"pydantic", "mcp", "spaces", "torch"} <= resolved(ROOT / "requirements.txt", added, *target).keys()


@pytest.mark.parametrize(
    ("release", "machine", "named"),
    [("", "", None), ("14.0", "arm64", None), ("13.7.4", "arm64", "macOS 13.7.4"), ("15.1", "x86_64", "Intel Mac")],
)
def test_only_an_older_mac_lacks_real_models(monkeypatch, release, machine, named):
    monkeypatch.setattr("platform.mac_ver", lambda: (release, ("", "", ""), machine))
    assert named in why_no_real_models() if named else not why_no_real_models()


def test_an_intel_mac_gets_the_page_and_is_told_why_it_has_no_models():
    command = [sys.executable, "-c", INTEL_MAC]
    refused = subprocess.run([*command, "generate", "Hi"], capture_output=True, text=True)
    assert (refused.returncode, "Intel Mac" in refused.stderr) == (2, True)
    url = f"http://127.0.0.1:{(port := free_port())}"
    with serving([*command, "ui", "--port", port], url):
        assert "no build for an Intel Mac" in httpx2.get(f"{url}/config").text
