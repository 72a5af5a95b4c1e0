import json
import signal
import subprocess
import sys

import pytest
from tokenpace.emulator.records.trace import load_trace
from tokenpace.emulator.timing.emulation import sample_text


def test_emulate_defaults_to_macbeth_at_a_second_and_ten_tokens_a_second(cli):
    [run] = cli("emulate", "--instant", "--json").runs
    assert run["text"] == sample_text()
    assert (run["metrics"]["ttft_ms"], run["metrics"]["tokens_per_s"]) == (1000, 10)


def test_emulate_prints_exactly_the_input_and_its_figures_apart(cli, tmp_path):
    text = "<img src=x onerror=alert(1)> ${1+1} {{x}} [red]雪\r\n\n  end"
    (tmp_path / "in.txt").write_bytes(text.encode("utf-16"))
    result = cli("emulate", "--file", tmp_path / "in.txt", "--ttft-ms", 0, "--tps", 5000)
    assert (result.status, result.out) == (0, text.replace("\r\n", "\n"))
    assert cli("emulate", "--text", text, "--instant").out == text
    assert all(label in result.err for label in ("Words", "Inter-word latency", "Expected", "Actual"))


def test_ttft_comes_from_the_prompt_unless_it_is_given_too(cli):
    flags = ("emulate", "--instant", "--json", "--prefill-tps", 400, "--prompt-tokens", 1000)
    assert cli(*flags).runs[0]["metrics"]["ttft_ms"] == 2500
    both = cli(*flags, "--ttft-ms", 70)
    assert both.runs[0]["metrics"]["ttft_ms"] == 70
    assert "--ttft-ms wins" in both.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["emulate", "--tps", "0"], "tokens per second"),
        (["emulate", "--tps", "nan"], "tokens per second"),
        (["emulate", "--ttft-ms", "-5"], "TTFT"),
        (["emulate", "--prefill-tps", "0"], "Prefill"),
        (["emulate", "--text", ""], "text is empty"),
        (["emulate", "--text", "x" * 2_000_001], "limit of 2 MB"),
        (["emulate", "--text", "\udcff"], "not valid Unicode"),
        (["emulate", "--file", "no-such-file"], "Cannot read no-such-file"),
        (["emulate", "--profile", "nothing"], "The presets: reading"),
        (["emulate", "--out", "no/such/folder/trace.json"], "Cannot write"),
        (["generate", " "], "prompt is empty"),
        (["generate", "hi", "--threshold", "2"], "Threshold"),
        (["generate", "hi", "--threshold", "0.5", "--share", "0.5"], "not both"),
        (["generate", "hi", "--top-p", "0"], "Top-p"),
        (["generate", "hi", "--router", "wizard"], "must be mlp, top1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_exits_with_2_and_names_the_setting(cli, arguments, message):
    result = cli(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_stop_does_not_wait_for_the_next_token_and_keeps_the_text(tmp_path):
    flags = ["--text", "one two", "--ttft-ms", "0", "--tps", "0.001", "--out", tmp_path / "trace.json"]
    with subprocess.Popen(
        [sys.executable, "-m", "tokenpace", "emulate", *flags],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.read(3) == b"one"
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 1
    [run] = load_trace(tmp_path / "trace.json")
    assert (run.status, run.text) == ("cancelled", "one")


def test_fit_then_compare_closes_the_loop(cli, tmp_path):
    first, second, profile = (tmp_path / name for name in ("first.json", "second.json", "profile.json"))
    cli("emulate", "--instant", "--ttft-ms", 200, "--tps", 50, "--out", first)
    cli("emulate", "--instant", "--ttft-ms", 250, "--tps", 50, "--out", second)
    assert cli("fit", first, "--out", profile).status == 0
    result = json.loads(cli("compare", second, "--profile", profile, "--json").out)
    assert (result["error_pct"]["ttft"], result["error_pct"]["tpot"]) == pytest.approx((20, 0))
    assert result["held_out"]
    assert "not held out" in cli("compare", first, "--profile", profile).err
    assert cli("emulate", "--instant", "--json", "--profile", profile).runs[0]["metrics"]["ttft_ms"] == 200


@pytest.mark.parametrize("streaming", ["--stream", "--no-stream"])
def test_generate_prints_the_text_of_its_trace_and_reports_components(cli, tiny_pair, tmp_path, streaming):
    flags = ("--small", tiny_pair[0], "--large", tiny_pair[1], "--max-tokens", 25, "--out", tmp_path / "trace.json")
    result = cli("generate", "Hello", "--raw", streaming, *flags)
    [run] = load_trace(tmp_path / "trace.json")
    assert (result.status, result.out, run.prompt_tokens) == (0, run.text, 6)
    assert all(part in result.err for part in ("TTFT", "Escalated", "Router", "Large model", "Network", "Total"))


def test_prepare_calibrates_every_mode(cli, tiny_pair, tmp_path):
    result = cli("prepare", "--small", tiny_pair[0], "--large", tiny_pair[1], "--out", tmp_path / "machine.json")
    assert [line.partition(":")[0] for line in result.out.splitlines()] == [
        "routed",
        "small",
        "large",
        "speculative",
        "cascade",
    ]
    assert json.loads((tmp_path / "machine.json").read_text())["escalation"]["rate"] > 0


def test_out_does_not_overwrite_audio_that_the_command_reads(cli, tmp_path):
    own = tmp_path / "answer.wav"
    own.write_bytes(b"my only recording")
    result = cli("export", tmp_path / "voice.json", "--audio", f"2={own}", "--out", own)
    assert (result.status, "would overwrite" in result.err, own.read_bytes()) == (2, True, b"my only recording")


def test_serve_does_not_put_the_mock_in_place_of_a_paged_model(cli):
    result = cli("serve", "--paged-attention", "--percentile", 95, "--port", 0)
    assert (result.status, "a real model has no profile" in result.err) == (2, True)
