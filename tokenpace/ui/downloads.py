"""Files on their way to or from a visitor. They share one temporary folder, and last an hour."""

import os
import secrets
import shutil
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gradio as gr
from filelock import FileLock, Timeout

from tokenpace.emulator.errors import InputError, TokenpaceError
from tokenpace.emulator.files.writing import write_atomically, write_errors
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import Trace, trace_parts
from tokenpace.emulator.timing.profile import Profile, profile_json
from tokenpace.store.items import Content
from tokenpace.ui.widgets import toast_text

_LIFETIME_S = 3600
_SWEEP_INTERVAL_S = 600
_PREFIX = "tokenpace-files-"
_IN_USE = "in-use.lock"


@contextmanager
def temporary_files() -> Iterator[None]:
    """Enter it before the page is built, so that Gradio puts its uploads there too."""
    parent = Path(os.environ.get("GRADIO_TEMP_DIR") or tempfile.gettempdir())
    parent.mkdir(parents=True, exist_ok=True)

    def sweep() -> None:
        while True:
            remove_old_files(parent, time.time())
            time.sleep(_SWEEP_INTERVAL_S)

    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder) / _IN_USE),
    ):
        os.environ["GRADIO_TEMP_DIR"] = folder
        threading.Thread(target=sweep, name="tokenpace-sweeper", daemon=True).start()
        yield


def remove_old_files(parent: Path, now_s: float) -> None:
    """Each file has a folder of its own. All that a killed playground left goes at once."""
    for root in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if root.is_symlink():
                continue
            old = [each for each in root.iterdir() if now_s - each.stat().st_mtime > _LIFETIME_S]
            for folder in [root] if _is_abandoned(root) else old:
                shutil.rmtree(folder, ignore_errors=True)


def _is_abandoned(root: Path) -> bool:
    """The system frees a lock when its process ends, however that comes about."""
    with suppress(Timeout):
        if (root / _IN_USE).exists():
            with FileLock(root / _IN_USE, timeout=0):
                return True
    return False


def download_path(filename: str) -> Path:
    """Anyone who knows this path can fetch the file, so it cannot be guessed."""
    try:
        return Path(tempfile.mkdtemp(secrets.token_hex(16), dir=os.environ["GRADIO_TEMP_DIR"])) / filename
    except OSError as error:
        raise TokenpaceError(f"Cannot write {filename}: {error.strerror}. Free some disk space.") from None


def uploaded(path: object) -> Path:
    """A path that the page says an upload has. Only one in the playground's own folder is opened."""
    with suppress(OSError, ValueError):
        found = Path(str(path)).resolve()
        if found.is_relative_to(Path(os.environ["GRADIO_TEMP_DIR"]).resolve()) and found.is_file():
            return found
    raise InputError("That upload is no longer on the playground. Choose the file again.")


def download_of(stem: str, content: Content) -> Path:
    """Runs that are too many for one trace come as an archive of its parts."""
    parts = [f"{profile_json(content)}\n".encode()] if isinstance(content, Profile) else trace_parts(*content)
    if len(parts) == 1:
        write_atomically(path := download_path(f"{stem}.json"), parts[0])
        return path
    path = download_path(f"{stem}.zip")
    with write_errors(path), zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, part in enumerate(parts, 1):
            archive.writestr(f"{stem}-{number}.json", part)
    return path


def offer(item: Profile | list[Run]) -> dict[str, Any]:
    """An update that shows a download. On a full disk the visitor is warned, and keeps what is on the page."""
    try:
        path = download_of("profile", item) if isinstance(item, Profile) else download_of("trace", Trace(item, []))
    except TokenpaceError as error:
        gr.Warning(toast_text(f"This result cannot be saved. {error}"))
        return gr.update(visible=False)
    return gr.update(value=str(path), visible=True)
