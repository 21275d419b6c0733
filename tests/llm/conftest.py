"""One provider, one guard and one set of clients for all of these checks, and a task for each."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import harness
import pytest
from llm_clients import HERE, Clients, started
from llm_provider import Provider, Tap
from llm_wire import Api

pytest.register_assert_rewrite("llm_rig")

from llm_rig import PROVIDER_KEY, Direct, Guarded  # noqa: E402


@pytest.fixture(scope="session")
def clients() -> Iterator[Clients]:
    with started() as it:
        yield it


@pytest.fixture(scope="session")
def provider() -> Iterator[Provider]:
    with (it := Provider()).running():
        yield it


@pytest.fixture(scope="session")
def provider_tap(provider: Provider) -> Iterator[Tap]:
    with (tap := Tap(provider.server_address[1])).running():
        yield tap


@pytest.fixture(scope="session")
def door(
    binary: Path, provider: Provider, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[tuple[harness.Guard, Path, Tap]]:
    data, env = tmp_path_factory.mktemp("llm"), {"PROVIDER_URL": provider.url, "PROVIDER_KEY": PROVIDER_KEY}
    with (
        harness.guard(binary, HERE / "policy.yaml", data, env) as guard,
        (tap := Tap(urlsplit(guard.agent_url).port or 0)).running(),
    ):
        yield guard, data, tap


@pytest.fixture
def direct(api: Api, way: str, clients: Clients, provider: Provider, provider_tap: Tap) -> Iterator[Direct]:
    provider.reset()
    provider_tap.received.clear()
    yield Direct(api, way, clients, provider, provider_tap)
    assert provider.complaints == []


@pytest.fixture
def guarded(
    api: Api, way: str, clients: Clients, provider: Provider, door: tuple[harness.Guard, Path, Tap]
) -> Iterator[Guarded]:
    """In a task of the kind `mail`. What must hold of every exchange is checked afterwards."""
    guard, data, tap = door
    provider.reset()
    tap.received.clear()
    it = Guarded(api, way, clients, provider, tap, guard=guard, data=data)
    it.open("mail")
    yield it
    assert provider.complaints == []
    assert PROVIDER_KEY not in it.received
    for request in provider.requests:
        assert it.key not in repr(request)
        if request.path == api.path and "previous_response_id" not in request.body:
            # A real provider rejects a call without a result, and a result without a call.
            assert sorted(api.calls_in(request.body)) == sorted(api.results_in(request.body))
