"""Adds runs to a trace one at a time, in constant time, beside any other process that does the same.

Each run is one line, written over the brackets that close the trace. Its room is first claimed with spaces, so
that a full disk leaves the file whole.
"""

import json
import logging
import os
import threading
from pathlib import Path

from filelock import FileLock
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.reading import MAX_FILE_BYTES, parse_json, read_text
from tokenpace.emulator.files.writing import check_writable, is_stream, names_beside, write_atomically, write_errors
from tokenpace.emulator.records.run import Run
from tokenpace.emulator.records.trace import MAX_RUNS, runs_of_trace, trace_json

_END = b"]}\n"
_EMPTY = trace_json([]).encode() + b"\n"
_REMEMBERED_BYTES = 200
_log = logging.getLogger("tokenpace")


class Recorder:
    """When a file is as large as a trace may be, the runs go on in a.continued.json, and so on."""

    def __init__(self, path: Path, *, most_runs: int = MAX_RUNS, most_bytes: int = MAX_FILE_BYTES) -> None:
        check_writable(path)
        if is_stream(path):
            raise InputError(f"Cannot record into {path}: it is not a plain file.")
        self.path = path.resolve()
        self._most_runs, self._most_bytes = most_runs, most_bytes
        self._next_paths = names_beside(self.path, "continued")
        self._lock_path = self.path.with_name(f".{self.path.name}.lock")
        self._file_lock = FileLock(self._lock_path)
        self._thread_lock = threading.Lock()
        with write_errors(path), self._file_lock:
            self._open()

    def append(self, run: Run) -> None:
        try:
            line = run.model_dump_json().encode()
        except ValueError as error:
            raise InputError(f"A run cannot be recorded: {error}") from None
        if len(_EMPTY) + len(line) + 2 > self._most_bytes:
            raise InputError(f"A run is not recorded: it is over a trace's limit of {self._most_bytes:,} bytes.")
        with self._thread_lock, write_errors(self.path), self._file_lock:
            self._catch_up()
            while self._runs >= self._most_runs or self._end + len(line) + 2 + len(_END) > self._most_bytes:
                full, self.path = self.path, next(self._next_paths)
                _log.warning("%s is as large as a trace may be. Recording goes on in %s.", full, self.path)
                self._open()
            self._write((b",\n" if self._runs else b"\n") + line)

    def discard(self) -> None:
        """Removes a file that no other process records into."""
        self.path.unlink(missing_ok=True)
        self._lock_path.unlink(missing_ok=True)

    def _open(self) -> None:
        """Checks the whole file, and lays it out so that its runs come last."""
        if not self.path.exists() or not self.path.stat().st_size:
            write_atomically(self.path, _EMPTY)
        self._mend_torn_run()
        document = parse_json(read_text(self.path), self.path.name)
        self._runs = len(runs_of_trace(document, self.path.name))
        content = self.path.read_bytes().rstrip(b" ")
        if not content.endswith(_END) or list(document)[-1] != "runs":
            document["runs"] = document.pop("runs")
            content = json.dumps(document, separators=(",", ":")).encode() + b"\n"
            write_atomically(self.path, content)
        self._end = len(content) - len(_END)
        self._last_bytes = content[max(0, self._end - _REMEMBERED_BYTES) : self._end]

    def _mend_torn_run(self) -> None:
        """A power cut in mid-write leaves a last line that is part of a run."""
        content = self.path.read_bytes().rstrip(b" ")
        whole_runs, _, last_line = content.rpartition(b"\n")
        is_recording = content.startswith(_EMPTY.removesuffix(_END) + b'\n{"id":')
        if is_recording and last_line.startswith(b"{") and not last_line.endswith(b"}]}"):
            _log.warning("The last run in %s was cut off while it was written, and is dropped.", self.path)
            write_atomically(self.path, whole_runs.removesuffix(b",") + _END)

    def _catch_up(self) -> None:
        """Reads only what other recorders have added, unless the file was removed or saved anew."""
        try:
            with self.path.open("rb") as file:
                file.seek(self._end - len(self._last_bytes))
                tail = file.read().rstrip(b" ")
        except FileNotFoundError:
            tail = b""
        if not (tail.startswith(self._last_bytes) and tail.endswith(_END)):
            self._open()
            return
        self._advance(tail[len(self._last_bytes) : -len(_END)])

    def _write(self, added: bytes) -> None:
        needed = self._end + len(added) + len(_END)
        with self.path.open("r+b") as file:
            file.write(b" " * (needed - file.seek(0, os.SEEK_END)))
            file.seek(self._end)
            file.write(added + _END)
            file.truncate()
        self._advance(added)

    def _advance(self, added: bytes) -> None:
        self._runs += added.count(b"\n")
        self._end += len(added)
        self._last_bytes = (self._last_bytes + added)[-_REMEMBERED_BYTES:]
