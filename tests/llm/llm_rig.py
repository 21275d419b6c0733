"""One test's view of the client, the guard and the provider; and the calls that `policy.yaml` rules on."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import harness
import pytest
from llm_chat import CHAT
from llm_clients import Clients, Question
from llm_messages import MESSAGES
from llm_provider import Answer, Provider, Request, Tap
from llm_responses import RESPONSES
from llm_wire import Api, Call, Json, Reply, Turn

APIS = [CHAT, RESPONSES, MESSAGES]
PROVIDER_KEY = "key-of-the-provider"
HANDOFF = "A person will take it from here."
WITHHELD = "reply_unusable"
"""The reason recorded for a call in a reply that cannot be used."""
USER = {"role": "user", "content": "Tell Alice."}

MARK = "MUST_NOT_ARRIVE"
"""In the arguments of every call that is to be withheld, and in its id, which no stream splits."""


def send(id: str, to: str, body: object = "Hello") -> Call:
    return Call(id, "send", json.dumps({"to": to, "body": body}, ensure_ascii=False))


def allowed(n: int = 1) -> Call:
    return send(f"call_{n}", "alice@example.com", f"Letter {n}")


def refused(n: int = 1) -> Call:
    return send(f"call_{MARK}_{n}", f"{MARK}@example.net")


def over(ways: Sequence[str], apis: Sequence[Api] = APIS) -> pytest.MarkDecorator:
    """Runs a test for each API and each way to call it."""
    pairs = [pytest.param(api, way, id=f"{api.name}-{way}") for api in apis for way in ways]
    return pytest.mark.parametrize(("api", "way"), pairs)


def meanings(calls: Sequence[Call]) -> list[object]:
    return [it.meaning() for it in calls]


@dataclass
class Direct:
    """A client that talks to the provider itself."""

    api: Api
    way: str
    clients: Clients
    provider: Provider
    tap: Tap
    key: str = PROVIDER_KEY
    prefix: str = ""

    def script(self, *answers: Turn | Answer) -> None:
        self.provider.script += (
            Answer.saying(self.api, it) if isinstance(it, Turn) else it for it in answers
        )

    def ask(
        self, messages: Sequence[Json] = (USER,), on_text: Callable[[str], object] = len, **more: object
    ) -> Reply:
        base_url, request = (
            self.tap.url + self.prefix + self.api.base,
            self.api.request(list(messages)) | more,
        )
        return self.clients.ask(Question(self.api, self.way, base_url, self.key, request, on_text))

    @property
    def requests(self) -> list[Request]:
        return self.provider.requests

    @property
    def received(self) -> str:
        return self.tap.received.decode(errors="replace")


@dataclass(kw_only=True)
class Guarded(Direct):
    """The same client, with the guard's address as its base URL and a task's token as its key."""

    guard: harness.Guard
    data: Path
    task: str = field(init=False)
    journal_from: int = field(init=False)

    def open(self, kind: str, trusting: bool = False) -> None:
        self.journal_from = self.journal().stat().st_size
        task = self.guard.control("/v1/tasks", {"kind": kind})
        self.task, self.key = task["id"], task["token"]
        self.prefix = f"/llm/{self.api.upstream}{'-trusting' if trusting else ''}"

    def journal(self) -> Path:
        (segment,) = self.data.glob("*.jsonl")
        return segment

    def outcome(self) -> Json:
        return dict(self.guard.control(f"/v1/tasks/{self.task}"))

    def refusals(self) -> list[str]:
        """The reason of each refusal that the journal holds for the task."""
        with self.journal().open("rb") as file:
            file.seek(self.journal_from)
            records = [json.loads(line) for line in file if line.endswith(b"\n")]
        own = [it for it in records if it.get("task") == self.task]
        # A short line has its call where a full one has `event`.
        events = (event for it in own for event in it.get("event", {"call": it.get("call", {})}).values())
        refused = (it for it in events if "refusal" in it or it.get("outcome") in ("asked_again", "withheld"))
        return [it["refusal"]["reason"] if "refusal" in it else "contract_broken" for it in refused]

    def assert_withheld(self, *reasons: str) -> None:
        """No copy of what is marked reached the client, and these were the refusals."""
        assert self.received and MARK not in self.received
        assert self.refusals() == list(reasons)
