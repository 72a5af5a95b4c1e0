"""Servers in processes of their own, for tests and benchmarks."""

import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import psutil


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(
    command: Sequence[object], ready_url: str, output: IO[str] | int = subprocess.DEVNULL, **environment: str
) -> Iterator[psutil.Process]:
    """Waits until `ready_url` answers, and ends the process and its children afterwards."""
    process = psutil.Popen(list(map(str, command)), env=os.environ | environment, stdout=output, stderr=output)
    try:
        while not _answers(ready_url):
            if process.poll() is not None:
                raise RuntimeError(f"It exited with {process.returncode}: {' '.join(map(str, command))}")
            time.sleep(0.02)
        yield process
    finally:
        for each in [*process.children(recursive=True), process] if process.poll() is None else []:
            each.kill()
        process.wait()


def _answers(url: str) -> bool:
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            return response.status == 200
    except OSError:
        return False
