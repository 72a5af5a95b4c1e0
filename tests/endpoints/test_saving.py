"""Nothing is lost: not an input, an earlier trace, or the runs of a process that is ended."""

import io
import json
import os
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.records.recorder import Recorder
from tokenpace.emulator.records.run import Metrics, Run
from tokenpace.emulator.records.trace import load_trace, save_trace

from tests.scripted_server import END, delta, sse

REPLY = [(0, sse(delta(content="a"), delta(content="b")) + END)]
TOKENPACE = [sys.executable, "-m", "tokenpace"]


def run(**fields):
    return Run(metrics=Metrics.from_totals(100, 900, 9, 100), **fields)


@pytest.fixture
def good(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_trace([run(), run()], tmp_path / "a.json")
    return tmp_path / "a.json"


@pytest.mark.parametrize(
    "command",
    [
        "fit a.json --out a.json",
        "fit --out link.json ./a.json",
        "import a.json --out a.json",
        "emulate --profile a.json --out a.json",
        "bench --prompts a.json --out a.json",
        "check b.json --baseline a.json --out a.json",
        "router train --prompts a.json --out a.json",
    ],
)
def test_out_may_not_name_an_input(cli, good, command):
    good.with_name("link.json").symlink_to(good)
    before = good.read_bytes()
    outcome = cli(*command.split())
    assert (outcome.status, "would overwrite" in outcome.err, good.read_bytes()) == (2, True, before)


def test_a_name_that_is_too_long_gets_a_message(cli, good):
    outcome = cli("import", good, "--out", "x" * 300)
    assert (outcome.status, "too long" in outcome.err) == (2, True)


def test_a_measurement_of_nothing_keeps_the_earlier_trace_beside_it(cli, good, closed_port):
    before = good.read_bytes()
    first, _ = (cli("measure", f"127.0.0.1:{closed_port}", "--model", "m", "--out", good) for _ in range(2))
    assert (first.status, "a.previous.json" in first.err, load_trace(good)[0].status) == (1, True, "failed")
    assert good.with_name("a.previous.json").read_bytes() == before
    assert sorted(path.name for path in good.parent.iterdir()) == ["a.json", "a.previous.json"]


def test_a_rerun_that_is_stopped_keeps_the_earlier_trace_and_does_not_pass(cli, good, scripted):
    def reply(body):
        if len(server.requests) == 4:
            os.kill(os.getpid(), signal.SIGINT)
        return 200, {}, REPLY if len(server.requests) < 4 else [(5000, END)]

    before = good.read_bytes()
    server = scripted(reply=reply)
    outcome = cli("measure", server.url, "--model", "m", "--repeat", 200, "--warmup", 0, "--out", good)
    assert (outcome.status, "a.previous.json" in outcome.err) == (1, True)
    assert good.with_name("a.previous.json").read_bytes() == before
    assert cli("check", good, "--budget", "ttft_p50_ms=1e6").status == 1


@pytest.mark.parametrize("command", [["measure"], ["check", "--budget", "failed_pct=0"], ["measure", "--json"]])
def test_a_full_disk_costs_neither_the_report_nor_the_runs(cli, good, scripted, monkeypatch, command):
    def full(runs, path, turns):
        raise InputError(f"Cannot write {path}: No space left on device.")

    monkeypatch.setattr("tokenpace.cli.saving.save_trace", full)
    outcome = cli(*command, scripted(REPLY).url, "--model", "m", "--repeat", 3, "--out", good)
    assert (outcome.status, "3 of 3" in outcome.out or len(outcome.runs) == 3) == (2, True)
    assert "No space left on device. " in outcome.err
    assert "a.unfinished.json holds 3 of the 3 runs" in outcome.err
    assert (len(load_trace(good.with_name("a.unfinished.json"))), len(load_trace(good))) == (3, 2)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_the_finished_runs_outlive_a_signal(scripted, tmp_path, name):
    third_came = threading.Event()

    def reply(body):
        if len(server.requests) < 3:
            return 200, {}, REPLY
        third_came.set()
        return 200, {}, [(20_000, END)]

    server = scripted(reply=reply)
    flags = ["--model", "m", "--repeat", "9", "--warmup", "0", "--out", tmp_path / "a.json"]
    command = [*TOKENPACE, "measure", server.url, *flags]
    inherited = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Under nohup, the command would ignore it too.
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    signal.signal(signal.SIGHUP, inherited)
    with process:
        assert third_came.wait(60)
        process.send_signal(getattr(signal, name))
    [saved] = tmp_path.glob("a*")
    assert saved.name == ("a.unfinished.json" if name == "SIGKILL" else "a.json")
    assert [(each.status, each.concurrency) for each in load_trace(saved)[:2]] == [("complete", 1)] * 2


def test_a_closed_pipe_loses_nothing(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*TOKENPACE, "emulate", "--text", "One two", "--instant", "--out", tmp_path / "a.json"]
    subprocess.run(command, stdout=writing, stderr=writing, check=False)
    os.close(writing)
    assert load_trace(tmp_path / "a.json")[0].text == "One two"


def test_writing_follows_a_link_and_keeps_the_mode(good):
    good.chmod(0o600)
    link = good.with_name("link.json")
    link.symlink_to(good)
    save_trace([run()], link)
    assert (link.is_symlink(), len(load_trace(good)), stat.S_IMODE(good.stat().st_mode)) == (True, 1, 0o600)


def test_a_fifo_is_written_into(cli, good):
    os.mkfifo(fifo := good.with_name("fifo"))
    with ThreadPoolExecutor() as pool:
        received = pool.submit(fifo.read_text)
        assert cli("import", good, "--out", fifo).status == 0
    assert (len(json.loads(received.result())["runs"]), fifo.is_fifo()) == (2, True)


def test_standard_output_gets_only_the_trace_after_what_it_held(good):
    with good.with_name("log").open("a+") as log:
        print("before", file=log, flush=True)
        subprocess.run([*TOKENPACE, "import", good, "--out", "/dev/stdout"], stdout=log, check=True)
        log.seek(0)
        before, trace = log.readlines()
    assert (before, len(json.loads(trace)["runs"])) == ("before\n", 2)


def test_two_processes_record_into_one_file(good):
    program = (
        "from pathlib import Path; from tokenpace.emulator.records.recorder import Recorder, Run\n"
        "recorder = Recorder(Path('a.json')); print(flush=True); input()\n"
        "for _ in range(150): recorder.append(Run())"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment}
    processes = [subprocess.Popen([sys.executable, "-c", program], **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda process: process.communicate(b"\n"), processes))
    assert len({each.id for each in load_trace(good)}) == 302


def test_a_recording_has_no_padding_and_can_be_read_while_it_grows(good, monkeypatch):
    recorder = Recorder(good)
    recorder.append(run())
    before = good.read_bytes()
    assert before.endswith(b"]}\n")

    def overtaken(path, mode):
        monkeypatch.undo()
        recorder.append(run())
        return io.BytesIO(before + good.read_bytes()[len(before) :])

    monkeypatch.setattr(type(good), "open", overtaken)
    assert len(load_trace(good)) == 4


def test_an_append_leaves_the_earlier_runs_unread_and_unwritten(good):
    recorder = Recorder(good)
    with good.open("r+b") as file:
        file.write(b"?")
    recorder.append(run())
    assert len(json.loads(b"{" + good.read_bytes().removeprefix(b"?"))["runs"]) == 3


def test_a_recorder_keeps_what_an_edited_trace_holds_and_refuses_another_file(good):
    good.write_text(json.dumps(json.loads(good.read_text()) | {"mine": [1]}, indent=2))
    recorder = Recorder(good)
    recorder.append(run())
    assert (len(load_trace(good)), json.loads(good.read_text())["mine"]) == (3, [1])
    good.unlink()
    recorder.append(run())
    assert len(load_trace(good)) == 1
    good.write_text("notes")
    with pytest.raises(InputError):
        Recorder(good)
    assert good.read_text() == "notes"


@pytest.mark.parametrize("limit", [{"most_runs": 3}, {"most_bytes": 2000}])
def test_a_full_recording_goes_on_in_another_file(tmp_path, limit):
    recorders = [Recorder(tmp_path / "a.json", **limit) for _ in range(2)]
    for recorder in recorders * 5:
        recorder.append(run())
    files = list(tmp_path.glob("a*"))
    assert sum(len(load_trace(path)) for path in files) == 10
    assert max(len(load_trace(path)) for path in files) <= limit.get("most_runs", 10)
    assert max(path.stat().st_size for path in files) <= limit.get("most_bytes", 10**8)


def test_a_run_that_a_power_cut_tore_is_dropped(tmp_path):
    recorder = Recorder(path := tmp_path / "a.json")
    for _ in range(3):
        recorder.append(run())
    path.write_bytes(path.read_bytes().rstrip()[:-50])
    Recorder(path).append(run())
    assert len(load_trace(path)) == 3
