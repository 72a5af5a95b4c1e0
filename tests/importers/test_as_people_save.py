"""Tables, prompts and JSON as people and spreadsheets save them."""

import json

import pytest
from tokenpace.emulator.errors import InputError
from tokenpace.emulator.files.reading import MAX_JSON_DEPTH
from tokenpace.emulator.files.tables import write_csv
from tokenpace.emulator.records.trace import load_trace, trace_json
from tokenpace.emulator.text.prompts import holds_prompts, read_prompt_records, read_prompts

from tests.importers.conftest import figures

HEAD = "ttft_ms,e2e_ms,output_tokens"


@pytest.mark.parametrize(
    "text",
    [
        "ttft_ms;output_tokens;e2e_ms\n1.200;50;3.500,0",
        "ttft_ms;output_tokens;e2e_ms;model\n1.200;50;3500,00;3.1",
        "ttft_ms\toutput_tokens\te2e_ms\n1\u202f200\t50\t3'500",
        "ttft_s,output_tokens,e2e_s\n1.200,50.000,3.500",
        'ttft_ms,output_tokens,e2e_ms\n"1,200.0",50,"3,500"',
        "TTFT\n\nTTFT (ms),Output tokens,E2E (s)\n1200 ms,50 tokens,3.5s\n\nMeasured on a quiet Monday,,",
        f"{HEAD}\n# first try, cold\n1200,3500,50",
        f"run,{HEAD}\nwarm-up,9000,9900,50\na,1200,3500,50\na Total,1200,3500,50\nGrand Total,1200,3500,50",
        f"{HEAD},run\n1200,3500,50,a\n1200,3500,50,Grand Total",
        f"id,run,{HEAD}\n1,a,1200,3500,50\n,Average:,1200,3500,50",
        "Prose.\n" * 200 + "| ttft_ms | output_tokens | tokens/s |\n|-|-|-|\n| **1200** | 50 | 21.30435 |\n\nMore.",
    ],
)
def test_one_request_however_it_is_written(load, text):
    assert figures(load(text), "status", "ttft_ms", "e2e_ms", "output_tokens") == [("complete", 1200, 3500, 50)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ttft_ms;output_tokens;e2e_ms\n1.200;50;3.500", "Line 2 .* ambiguous"),
        ("ttft_ms;output_tokens;e2e_ms;model;date\n1.200;50;3.500;3.1;02.03.2026", "ambiguous"),
        (f"{HEAD}\n0.2 s,1,5", "column's unit"),
        (f"{HEAD}\n1.5,3.5,100.125", "whole number"),
        (f"{HEAD},status\n1,2,3,maybe", "Line 2 has the status 'maybe'"),
        (f"{HEAD},ttft_ms\n1,2,3,4", "Two columns"),
        (f"{HEAD}\n1,2,3\n9,2,3", "Line 3: .* before its first token"),
        ('t_ms,text\n1,a\n2,"b\n3,c\n4,d\n', "Line 3 .* quote that is not closed"),
        ('t_ms,text\n1,"a\n2,"b"\n3,c\n', "Line 2 .* quote that is not closed"),
    ],
)
def test_what_is_ambiguous_or_broken_names_its_line(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    ("column", "complete", "failed"),
    [
        ("error", ["", "None", "False", "0", "N/A", "null", "-", "nan"], ["timeout", "True", "429"]),
        (
            "status",
            ["", "200 OK", "done", "OK", "Success", "200", "stop"],
            ["500", "Timed out", "429 Too Many", "FAIL"],
        ),
        ("success", ["TRUE", "1", "yes"], ["FALSE", "0", "no"]),
    ],
)
def test_the_many_ways_to_say_that_it_worked(load, column, complete, failed):
    runs = load(f"{HEAD},{column}\n" + "".join(f"1,2,3,{cell}\n" for cell in complete + failed))
    assert [run.status for run in runs] == ["complete"] * len(complete) + ["failed"] * len(failed)


def test_merged_and_respelled_labels_are_one_run(load):
    runs = load("run,t_ms,text\nCafé 1,1,a\n,2,b\nCAFE\u0301  1,3,c\nother,1,total\n,2,Total\n")
    assert [run.text for run in runs] == ["abc", "totalTotal"]


@pytest.mark.parametrize("text", ['t_ms, text\n1, a\n2,  b\n3, ", c"', 't_ms,text\n1,a\n2, b\n3,", c"'])
def test_a_tokens_space_is_told_from_padding(load, text):
    assert load(text)[0].text == "a b, c"


def test_a_merged_load_holds_for_the_rows_under_it(load):
    runs = load(f"model,concurrency,{HEAD}\nBig,4,1,2,3\n,,1,2,3\nBIG,2.5,1,2,3")
    assert figures(runs, "model", "concurrency") == [("Big", 4), ("Big", 4), ("Big", 2.5)]


def test_a_table_from_excel(load):
    [run] = load("Größe – Test\r\nt_ms;text\r\n1,5;é\r\n2,5;€\r\n", "cp1252")
    assert (run.text, run.metrics.e2e_ms) == ("é€", 2.5)


def test_text_survives_a_spreadsheets_quote(load):
    texts = ["'=5", "=5", "''+1", "'", "'a", " -x", "' @", "\t", "a\nb", '"', "# no remark here", "```"]
    [run] = load(write_csv(("t_ms", "text"), enumerate(texts)))
    assert [event.text for event in run.events] == texts


PROMPTS = ["Why, oh why?", "[INST] Two"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.txt", "Why, oh why?\n\n[INST] Two\n"),
        ("p.json", json.dumps(PROMPTS, indent=2)),
        ("p.txt", json.dumps(PROMPTS, indent=2)),
        ("p.json", json.dumps(PROMPTS)),
        ("p.json", json.dumps([{"id": 1, "Prompt": each} for each in PROMPTS], indent=2)),
        ("p.json", json.dumps({"prompts": PROMPTS})),
        ("p", json.dumps({"prompts": PROMPTS}, indent=2)),
        ("p.jsonl", "\n".join(map(json.dumps, PROMPTS))),
        ("p.csv", 'id,prompt\n1,"Why, oh why?"\n2,[INST] Two\n'),
        ("p.txt", 'id,prompt\n1,"Why, oh why?"\n2,[INST] Two\n'),
        ("p.csv", "My prompts;\n;\nID;Prompt \n1;Why, oh why?\n;\n2;[INST] Two\n"),
        ("p.csv", 'topic, prompt\nsum, "Why, oh why?"\ntotal, [INST] Two\n'),
        ("p.csv", "prompt\nWhy, oh why?\n[INST] Two\n"),
        ("p.csv", '"Why, oh why?"\n[INST] Two\n'),
        ("p.csv", "Why, oh why?\n[INST] Two\n"),
        ("p.csv", "Question\nWhy, oh why?\n[INST] Two\n"),
        ("p.json", json.dumps([{"instruction": each} for each in PROMPTS])),
        ("p.tsv", "prompt\ttopic\nWhy, oh why?\ta\n[INST] Two\tb\n"),
    ],
)
def test_prompts_in_any_form(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_prompts(tmp_path / name) == PROMPTS


@pytest.mark.parametrize("prompt", ['["b", "a"] Sort this.', "Give a clear, prompt, polite answer to this", "[1] Cite"])
def test_a_plain_prompt_that_looks_like_more_stays_plain(tmp_path, prompt):
    (tmp_path / "p.txt").write_text(f"{prompt}\nTotal\n")
    assert read_prompts(tmp_path / "p.txt") == [prompt, "Total"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.csv", "id,topic\n1,Why?", "none is named prompt"),
        ("p.json", '[\n"a",\n"b"', "not JSON"),
        ("p.txt", '[\n  "a",\n  "b"', "not JSON"),
        ("p.json", '[{"prompt": "a"}, {"topic": "b"}]', 'Item 2 of p.json needs a "prompt"'),
        ("p.json", "[]", "no prompts"),
        ("p.csv", 'Why?\n"How?\nWhen?\n', "Line 2 of p.csv opens a quote"),
        ("p.jsonl", '{"prompt": "\\ud83d"}', "half of a character"),
    ],
)
def test_a_prompt_file_that_cannot_be_read_says_why(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_prompts(tmp_path / name)


def test_a_table_of_prompts_may_have_numbers_beside_them(tmp_path):
    (tmp_path / "q.csv").write_text("Prompt;Answer\nHalf of five?;2,5\n")
    assert read_prompt_records(tmp_path / "q.csv", ["answer"]) == {
        "Line 2 of q.csv": {"prompt": "Half of five?", "answer": 2.5}
    }


def trace(settings):
    return f'{{"format": "tokenpace.trace", "version": 1,\n"runs": [{{"settings": {{"a": {settings}}}}}]}}'


@pytest.mark.parametrize(
    ("settings", "message"),
    [('"\\ud83d"', r"\\ud83d on line 2"), ("[" * 300 + "]" * 300, "too deeply"), ("[" * 9000, "too deeply")],
    ids=["half a character", "deep", "deeper"],
)
def test_what_could_not_be_saved_again_is_refused_on_reading(load, tmp_path, settings, message):
    (tmp_path / "trace.json").write_text(trace(settings))
    for read in (lambda: load(trace(settings)), lambda: load_trace(tmp_path / "trace.json")):
        with pytest.raises(InputError, match=message):
            read()


@pytest.mark.parametrize(
    "settings",
    ['"\\ud83d\\ude00 \\\\ud83d"', '{"a":' * (MAX_JSON_DEPTH - 4) + "1" + "}" * (MAX_JSON_DEPTH - 4)],
    ids=["whole characters", "at the limit"],
)
def test_what_is_accepted_can_be_saved_again(load, settings):
    assert json.loads(trace_json(load(trace(settings))))["runs"][0]["settings"] == {"a": json.loads(settings)}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("p.csv", "id,prompt\n1,Why?", True),
        ("p.csv", "Why?\nHow?", True),
        ("p.json", '["Why?"]', True),
        ("p.csv", "1.5\n2.5", False),
        ("p.csv", "a,b\n1,2", False),
        ("p.json", '{"name": "app"}', False),
        ("p.txt", "Why?", False),
    ],
)
def test_a_file_of_prompts_is_told_from_other_files(tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert holds_prompts(tmp_path / name) == expected


def test_the_rows_of_a_table_that_give_no_prompt_are_named(tmp_path, caplog):
    (tmp_path / "p.csv").write_text("id,prompt\n1,Why?\n2,\nTotal,\n")
    assert read_prompts(tmp_path / "p.csv") == ["Why?"]
    assert [message.partition("Left out, ")[2] for message in caplog.messages] == [
        "as a row of totals: line 4.",
        "with no prompt: line 3.",
    ]
