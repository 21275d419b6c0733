"""One guard for most of the client's tests, and a fresh task for each."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from python_sdk_mock import Mock, mock_server

import taskgate

# The frameworks must not send traces or version checks to their makers.
os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)


@pytest.fixture(scope="session")
def upstream() -> Iterator[Mock]:
    with mock_server() as running:
        yield running


@pytest.fixture
def mock(upstream: Mock) -> Mock:
    upstream.received.clear()
    upstream.canned = None
    return upstream


@pytest.fixture(scope="session")
def guard(upstream: Mock) -> Iterator[taskgate.Guard]:
    with taskgate.serve(Path(__file__).with_name("policy.yaml"), env={"MOCK_URL": upstream.url}) as running:
        yield running


@pytest.fixture
def task(guard: taskgate.Guard) -> Iterator[taskgate.Task]:
    with guard.task(
        "support", prompt="Write to ann@example.com", secrets={"shop": "users-own-key"}
    ) as opened:
        yield opened
