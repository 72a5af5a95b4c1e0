"""Playwright needs a Firefox of its own, so Debian's is driven over its Marionette port."""

import json
import shutil
import socket
import subprocess
import time

import pytest

from benchmarks.support.processes import free_port

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
WATCH = """
const [report] = arguments;
const states = new Set();
setInterval(() => {
  const lane = document.querySelector('[data-lane="emulate-2"]');
  if (lane) states.add(lane.dataset.state);
  if (states.has("done")) report([[...states], lane.querySelector("[data-output]").textContent]);
}, 50);
"""


def connect(port):
    for _ in range(600):
        try:
            return socket.create_connection(("127.0.0.1", port), timeout=150).makefile("rwb")
        except ConnectionRefusedError:
            time.sleep(0.1)
    pytest.fail("Firefox did not start within a minute.")


def receive(stream):
    """A message is its length, a colon, and JSON."""
    length = b"".join(iter(lambda: stream.read(1) or b":", b":"))
    return json.loads(stream.read(int(length)))


@pytest.fixture
def firefox(tmp_path):
    port = free_port()
    (tmp_path / "user.js").write_text(f'user_pref("marionette.port", {port});')
    with subprocess.Popen([FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", tmp_path]) as process:
        try:
            stream = connect(port)
            receive(stream)

            def command(name, **parameters):
                message = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
                stream.write(b"%d:%s" % (len(message), message))
                stream.flush()
                *_, error, result = receive(stream)
                assert not error, error
                return result

            command("NewSession", timeouts={"script": 120_000})
            yield command
        finally:
            process.terminate()


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed")
def test_the_opening_race_plays_in_firefox(firefox, playground):
    firefox("Navigate", url=playground)
    states, text = firefox("ExecuteAsyncScript", script=WATCH, args=[])["value"]
    assert states[-2:] == ["streaming", "done"]
    assert text.startswith("Act quickly, and blot") and text.endswith("sets a stain for good.")
