"""Converted models on disk. A folder appears under its final name only when it is whole."""

import functools
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from tokenpace.emulator.errors import TokenpaceError
from tokenpace.emulator.files.cache import cache_path
from tokenpace.emulator.progress import OnProgress, Progress
from tokenpace.routing.checkpoints.checkpoint import Checkpoint
from tokenpace.routing.onnx_convert.architecture import read_architecture
from tokenpace.routing.onnx_convert.kernels import fastest_kernel
from tokenpace.routing.onnx_convert.published import find_published, is_published
from tokenpace.routing.settings import Kernel, Precision

GRAPH_FILE = "model.onnx"
EMBEDDINGS_FILE = "embeddings.npy"

_GRAPH_VERSION = 4  # Raise it when older conversions will no longer do; they are then ignored.
_IN_COLUMNS = "-columns"


def converted_folder(checkpoint: Checkpoint, precision: Precision) -> Path:
    readable = re.sub(r"[^\w.-]", "_", Path(checkpoint.name).name)[:60]
    return cache_path("onnx", f"{readable}-{checkpoint.fingerprint()}-{precision}-v{_GRAPH_VERSION}")


def folder_for_this_machine(checkpoint: Checkpoint, precision: Precision) -> Path:
    """With the kernel that is fastest here, unless the owner has published only the other, which runs anywhere too."""
    blocks = converted_folder(checkpoint, precision)
    if precision == "fp32":
        return blocks
    columns = Path(f"{blocks}{_IN_COLUMNS}")
    best, other = (columns, blocks) if fastest_kernel() == "columns" else (blocks, columns)
    if best.is_dir() or is_published(best.name):
        return best
    return other if is_published(other.name) else best


def current_conversions() -> list[Path]:
    """The folders that this release would use, those of draft heads included."""
    current = re.compile(rf".+-v{_GRAPH_VERSION}({_IN_COLUMNS}|-head-\w+)?")
    return [path for path in sorted(cache_path("onnx").glob("*")) if current.fullmatch(path.name) and path.is_dir()]


def bytes_to_download(checkpoint: Checkpoint, precision: Precision) -> int:
    folder = folder_for_this_machine(checkpoint, precision)
    if folder.is_dir():
        return 0
    return (find_published(folder.name) or checkpoint).download_bytes()


def ensure_converted(checkpoint: Checkpoint, precision: Precision, on_progress: OnProgress) -> Path:
    folder = folder_for_this_machine(checkpoint, precision)
    if not folder.is_dir() and not find_published(folder.name):
        checkpoint.fetch_weights(on_progress)
    kernel: Kernel = "columns" if folder.name.endswith(_IN_COLUMNS) else "blocks"

    def write(partial: Path) -> None:
        from tokenpace.routing.onnx_convert import decoder, writer  # A cached model needs none of the converter.

        with writer.writing_graph(partial / GRAPH_FILE) as graph:
            builder = decoder.DecoderBuilder(graph, read_architecture(checkpoint.config), precision, kernel)
            builder.build(checkpoint, f"Converting {checkpoint.name} to {precision}", on_progress)
        np.save(partial / EMBEDDINGS_FILE, decoder.embedding_table(checkpoint))

    ensure_written(folder, checkpoint.name, write, on_progress)
    return folder


def ensure_written(folder: Path, name: str, write: Callable[[Path], None], on_progress: OnProgress) -> None:
    """`write` is not called if the owner has published this folder."""
    if folder.is_dir():
        return
    if published := find_published(folder.name):
        write = functools.partial(published.copy_into, on_progress=on_progress)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{folder}.lock")
        while True:
            try:
                with lock.acquire(timeout=0.5):
                    if not folder.is_dir():
                        _write_whole(folder, write)
                    return
            except Timeout:
                on_progress(Progress(f"Waiting for another process to convert {name}"))
    except OSError as error:
        raise TokenpaceError(
            f"Cannot write the converted model to {folder.parent}: {error.strerror or error}. "
            "Free some disk space or set TOKENPACE_CACHE."
        ) from error


def _write_whole(folder: Path, write: Callable[[Path], None]) -> None:
    partial = Path(f"{folder}.partial")
    shutil.rmtree(partial, ignore_errors=True)  # Left by a killed process: the lock says that no one is writing it.
    partial.mkdir()
    try:
        write(partial)
        for path in partial.iterdir():
            if path.stat().st_nlink == 1:  # A link to a published file has nothing to flush, and may be read-only.
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
