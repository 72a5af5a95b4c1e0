import shutil
import sys
import time

import httpx2
import pytest
from tokenpace.emulator.records import trace
from tokenpace.emulator.records.run import Run

from benchmarks.support.processes import free_port, serving
from tests.conftest import ROOT
from tokenpace.ui.downloads import offer, remove_old_files


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_uploads_go_after_an_hour_and_everything_at_the_end(tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}"
    (tmp_path / "theirs" / "old").mkdir(parents=True)
    with serving([sys.executable, ROOT / "app.py", "--port", port], url, GRADIO_TEMP_DIR=str(tmp_path)) as server:
        httpx2.post(f"{url}/gradio_api/upload", files={"files": ("mine.csv", "t_ms")}).raise_for_status()
        remove_old_files(tmp_path, time.time() + 3500)
        assert list(tmp_path.rglob("mine.csv"))
        remove_old_files(tmp_path, time.time() + 3700)
        assert not list(tmp_path.rglob("mine.csv"))
        server.terminate()
        server.wait(30)
    assert not list(tmp_path.glob("tokenpace*"))
    assert (tmp_path / "theirs" / "old").exists()


def test_a_download_that_cannot_be_written_is_a_warning(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "gone"))
    with pytest.warns(UserWarning, match="cannot be saved"):
        assert offer([Run()])["visible"] is False


def test_a_download_of_more_runs_than_a_trace_holds_has_them_all(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    monkeypatch.setattr(trace, "MAX_RUNS", 2)
    runs = [Run() for _ in range(3)]
    shutil.unpack_archive(offer(runs)["value"], tmp_path / "parts")
    parts = map(trace.load_trace, sorted((tmp_path / "parts").iterdir()))
    assert [run.id for part in parts for run in part] == [run.id for run in runs]
