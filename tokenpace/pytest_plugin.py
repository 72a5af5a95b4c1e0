"""The `tokenpace_mock` fixture. pytest finds it once tokenpace is installed."""

from collections.abc import Iterator

import pytest

from tokenpace.mock import MockServer, mock_server


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "tokenpace(**flags): the flags of `tokenpace serve` for tokenpace_mock")


@pytest.fixture
def tokenpace_mock(request: pytest.FixtureRequest) -> Iterator[MockServer]:
    """A mock LLM server. It is quick, unless `@pytest.mark.tokenpace(...)` gives all its flags instead."""
    marker = request.node.get_closest_marker("tokenpace")
    with mock_server(**marker.kwargs if marker else {"ttft_ms": 0, "tps": 1000}) as server:
        yield server
