import subprocess
import sys
import tomllib

from tests.conftest import ROOT


def test_requirements_are_every_extra_with_torch_pinned():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, extra in project["optional-dependencies"].items() if name != "dev" for each in extra]
    wanted = {each for each in project["dependencies"] + extras if not each.startswith(("tokenpace", "torch>"))}
    listed = {line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")}
    assert listed == wanted | {"torch==2.13.0"}


def test_emulating_imports_no_model_runtime_and_no_page():
    code = (
        "import sys; from tokenpace.cli import app; app(['emulate', '--instant', '--json'], standalone_mode=False);"
        "assert not {'torch', 'onnxruntime', 'gradio', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
