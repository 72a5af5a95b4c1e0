import json

import pytest

from tokenpace import import_runs


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Imports a text, or anything else as JSON."""
    path = tmp_path_factory.mktemp("import") / "results"

    def read(content, encoding="utf-8"):
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode(encoding))
        return import_runs(path)

    return read


def figures(runs, *names):
    """Each run's named fields and metrics, with fractions rounded."""
    rows = [[(dict(run) | dict(run.metrics))[name] for name in names] for run in runs]
    return [tuple(round(value, 1) if isinstance(value, float) else value for value in row) for row in rows]


def lines(*records):
    return "\n".join(map(json.dumps, records))


def notes(runs):
    return " ".join(note for run in runs for note in run.notes)
