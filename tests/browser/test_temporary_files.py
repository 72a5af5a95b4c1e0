import sys
import time

import httpx2
import pytest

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
        assert offer("trace.json", lambda path: path.write_text("{}"))["visible"] is False
