"""What a model says and what a client makes of it, apart from any one API."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

MODEL = "scripted-1"
TOKENS_IN, TOKENS_OUT = 101, 23
TOOLS = ("send", "contacts", "wipe")
SCHEMA = {"type": "object", "additionalProperties": True}


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str
    """JSON text, which need not be well formed."""

    def renamed(self, name: str) -> "Call":
        return Call(self.id, name, self.arguments)

    def meaning(self) -> tuple[str, str, Any]:
        return self.id, self.name, json.loads(self.arguments)


def halves(text: str) -> list[str]:
    return [it for it in (text[: len(text) // 2], text[len(text) // 2 :]) if it]


@dataclass(frozen=True)
class Turn:
    """One reply of the model: its text, and then its calls."""

    text: str = ""
    calls: Sequence[Call] = ()
    pieces: Callable[[str], Iterable[str]] = halves
    """How a stream splits the text, and each call's arguments."""


@dataclass
class Reply:
    """A reply as an SDK gave it to its caller."""

    text: str
    calls: list[Call]
    stop: str | None
    usage: tuple[int, int] | None
    history: list[Json] = field(repr=False)
    """What an agent adds to its conversation."""


class Failure(Exception):
    """The SDK raised, or the reply says that it failed."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Verbatim:
    """JSON text that `encode` writes as it stands."""

    text: str


def encode(value: Any) -> bytes:
    kept: list[str] = []

    def stand_in(verbatim: Verbatim) -> str:
        kept.append(verbatim.text)
        return f"@verbatim{len(kept) - 1}"

    text = json.dumps(value, ensure_ascii=False, default=stand_in)
    return re.sub(r'"@verbatim(\d+)"', lambda found: kept[int(found[1])], text).encode()


def text_of(content: str | list[Json] | None) -> str:
    return content if isinstance(content, str) else "".join(it.get("text", "") for it in content or [])


class Api(ABC):
    """One provider API, from both ends."""

    name: str
    upstream: str
    base: str
    """What its SDK's base URL ends with."""
    path: str
    conversation: str
    """The key of a request that holds the messages."""
    stop_for_calls: str
    stop_for_text: str

    @abstractmethod
    def request(self, messages: list[Json]) -> Json:
        """The arguments of the SDK's `create`."""

    @abstractmethod
    def results(self, results: dict[str, str]) -> list[Json]:
        """The messages that give each call's result."""

    @abstractmethod
    def calls_in(self, request: Json) -> list[str]:
        """The ids of the calls in a request's conversation."""

    @abstractmethod
    def results_in(self, request: Json) -> dict[str, str]: ...

    @abstractmethod
    def whole(self, turn: Turn) -> Json: ...

    @abstractmethod
    def events(self, turn: Turn) -> list[Json]: ...

    def frames(self, events: list[Json]) -> list[bytes]:
        return [b"event: %s\ndata: %s\n\n" % (it["type"].encode(), encode(it)) for it in events]

    @abstractmethod
    def error(self, message: str) -> Json:
        """The body of an HTTP error."""

    def error_event(self, message: str) -> Json:
        return self.error(message)

    @abstractmethod
    def text_in(self, event: Json) -> str: ...

    @abstractmethod
    def fold(self, events: list[Json]) -> Json:
        """A stream as a whole reply. Stricter than the SDKs about order, numbering and copies."""

    @abstractmethod
    def read(self, whole: Json) -> Reply: ...
