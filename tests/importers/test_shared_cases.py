"""The result files that are kept outside the repository, against the values listed beside them."""

import json

import pytest

import tokenpace


def matches(found, wanted):
    if isinstance(wanted, dict):
        return found in wanted["any_of"] if "any_of" in wanted else wanted["min"] <= found <= wanted["max"]
    return found == (wanted if isinstance(wanted, str) else pytest.approx(wanted, rel=0.02))


def test_each_file_gives_its_listed_runs(shared):
    folder = shared("cases", "files")
    for case in json.loads((folder / "expected.json").read_text()):
        runs = tokenpace.import_runs(folder / case["file"])
        assert len(runs) == case.get("count", len(runs)), case["file"]
        for run, wanted in zip(runs, case["runs"], strict=False):
            found = dict(run) | dict(run.metrics)
            assert {key: found[key] for key in wanted if not matches(found[key], wanted[key])} == {}, case["file"]
        if "fit_error_pct" in case:
            profile = tokenpace.fit(runs)
            for run in runs:
                errors = tokenpace.compare([run], profile).error_pct
                assert max(errors.values()) < case["fit_error_pct"], case["file"]
