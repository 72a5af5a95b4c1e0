import signal
import socket

import gradio as gr
import pytest


@pytest.fixture(autouse=True)
def leave_the_process_as_it_was(monkeypatch, tmp_path):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as held:
        outcome = cli("ui", "--port", held.getsockname()[1])
    assert (outcome.status, "already in use" in outcome.err) == (2, True)


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no such signal")
@pytest.mark.parametrize("under_nohup", [False, True])
def test_a_closed_terminal_ends_it_as_ctrl_c_does(cli, monkeypatch, under_nohup):
    handlers = {signal.SIGHUP: signal.SIG_IGN if under_nohup else signal.SIG_DFL}
    monkeypatch.setattr(signal, "getsignal", handlers.get)
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)
    with socket.create_server(("127.0.0.1", 0)) as held:
        cli("ui", "--port", held.getsockname()[1])
    assert handlers[signal.SIGHUP] == (signal.SIG_IGN if under_nohup else signal.default_int_handler)


def test_another_failure_at_the_start_keeps_its_own_cause(cli, monkeypatch):
    def fail(*_, **__):
        raise OSError(24, "Too many open files")

    monkeypatch.setattr(gr.Blocks, "launch", fail)
    outcome = cli("ui")
    assert "Too many open files" in outcome.err
    assert "in use" not in outcome.err
