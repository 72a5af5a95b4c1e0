"""No importer leaves a result out without a word."""

import json

import pytest
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.text.prompts import read_prompts

from tests.importers.conftest import figures, lines, notes
from tests.importers.test_importers import SAMPLES, VLLM, guidellm_request
from tests.importers.test_local_runtimes import LM_STUDIO, MLX, MLX_BENCHMARK, STATS
from tests.turns.test_import import CHAT, TOOL, observation, span

STRAY = {"level": "info", "message": "started"}
ONE_STRAY = "with no result of this kind: 1 JSON object."
BATCH = {"pp": 512, "tg": 100, "pl": 4, "n_kv": 2448, "t_pp": 8.4, "t_tg": 8.0}
TWICE = json.loads(SAMPLES["guidellm"])["benchmarks"] * 2
LEFT_OUT = {
    "aiperf": (SAMPLES["aiperf"], 2, "as a warm-up: 1 request."),
    "guidellm": ({"benchmarks": TWICE}, 4, "as a warm-up or a cool-down: 4 requests."),
    "vLLM": (lines(STRAY, VLLM), 2, ONE_STRAY),
    "batched-bench": (lines(BATCH, {"pp": 9000, "error": "out of memory"}), 1, ONE_STRAY),
    "llama-bench": (lines({"n_prompt": 50, "n_gen": 0, "avg_ts": 250}, {"n_gen": 9}), 1, ONE_STRAY),
    "llama-benchy": ({"latency_mode": "api", "benchmarks": [{"e2e_ttft": {"mean": 9}}, {}]}, 1, "no pace: 1 test."),
    "its table": ("test,e2e_ttft_mean\npp64,300\npp9000,\n", 1, "no pace: 1 test."),
    "a server's reply": (SAMPLES["ollama"] + "\n" + lines({"response": "b", "done": True}), 1, "no times: 1 request."),
    "Ollama's log": (SAMPLES["ollama verbose"] + "prompt eval count: 9 token(s)\n", 1, "for a reply: 1 prompt."),
    "MLX": (MLX + MLX.partition("Generation")[0], 1, '"Generation:" line: 1 prompt.'),
    "its benchmark": (MLX + MLX_BENCHMARK.split(".\n", 2)[2], 1, '"Timing with" above: 3 lines.'),
    "LM Studio": (lines(STATS, {"error": "no model"}), 1, ONE_STRAY),
    "lms": (LM_STUDIO["lms"] + LM_STUDIO["lms"].partition("Predicted")[0], 1, "count of tokens: 1 prediction."),
    "OpenTelemetry": (lines(span("a", 0, 9, attributes=CHAT), STRAY), 1, ONE_STRAY),
    "Langfuse": ([observation("a", "GENERATION", 0, 9), {"id": "b", "type": "GENERATION"}], 1, ONE_STRAY),
    "units": ("t_ms,text\n(ms),-\n5,s\n", 1, "as a row of units: line 2."),
}


@pytest.mark.parametrize("name", LEFT_OUT)
def test_what_is_left_out_is_counted(load, name):
    content, kept, words = LEFT_OUT[name]
    runs = load(content)
    assert len(runs) == kept
    assert words in notes(runs)


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"aiperf", "guidellm", "a spreadsheet"}))
def test_a_whole_file_has_nothing_left_out(load, name):
    assert "Left out" not in notes(load(SAMPLES[name]))


def test_a_trace_with_no_model_call_says_so_on_its_turn(load_spans):
    [turn] = load_spans([span("tool", 0, 9, attributes=TOOL), STRAY]).turns
    assert ONE_STRAY in turn.notes[0]


def test_a_guidellm_failure_that_outlasts_the_warm_up_counts(load):
    failure = {"info": {"error": "timeout", "timings": {"request_start": 1000, "request_end": 1005}}}
    benchmark = TWICE[0] | {"requests": {"successful": [guidellm_request(1003)], "errored": [failure]}}
    assert figures(load({"benchmarks": [benchmark]}), "status") == [("failed",), ("complete",)]


def test_lm_studios_replies_after_broken_json_are_not_lost_in_silence(load):
    with pytest.raises(InputError, match="not JSON"):
        load(f'Saved:\n{lines(STATS)}\n{{"a": ...}}\n{lines(STATS)}')


@pytest.mark.parametrize(
    "text",
    [
        "PP,TG,B,N Kv,T Pp S,T Tg S\n512,100,4,2448,2.000 s,5.000 s\n",
        "| test | t/s |\n|-|-|\n| pp512 | 256 t/s |\n| tg100 | 20 t/s |\n",
    ],
)
def test_a_cell_that_repeats_its_unit_keeps_its_row(load, text):
    assert figures(load(text), "prompt_tokens", "ttft_ms", "tokens_per_s") == [(512, 2000, 20)]


def test_a_benchy_pace_with_no_prompt_row_has_no_prompt_length(load):
    assert figures(load("test,t_s_mean,e2e_ttft_mean\ntg32,45,\n"), "prompt_tokens", "tokens_per_s") == [(None, 45)]


def test_lines_above_a_prompt_tables_header_are_named(tmp_path, caplog):
    (tmp_path / "p.csv").write_text("Why?\n\nHow?\nQuestion\nWhen?\n")
    assert read_prompts(tmp_path / "p.csv") == ["When?"]
    assert "above the header: line 1, 3." in caplog.text


def test_a_fit_of_one_model_of_several_says_what_the_file_lost(cli, tmp_path):
    (tmp_path / "r.csv").write_text("model,ttft_ms,e2e_ms,output_tokens\na,10,90,9\nb,20,90,9\nTotal,30,180,18\n")
    assert "totals: line 4" in cli("fit", tmp_path / "r.csv", "--only", "b", "--out", tmp_path / "p.json").err
