"""The official SDKs, in each way that they are used."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anthropic
import openai
from llm_wire import Api, Failure, Json, Reply

HERE = Path(__file__).resolve().parent

WHOLE = ["py-create", "js-create"]
STREAMED = ["py-raw", "py-stream", "js-stream"]
"""`raw` is `create(stream=True)`, and `stream` is the SDK's accumulator."""
WAYS = WHOLE + STREAMED

FINAL = {"chat": "get_final_completion", "responses": "get_final_response", "messages": "get_final_message"}


@dataclass(frozen=True)
class Question:
    api: Api
    way: str
    base_url: str
    key: str
    request: Json
    on_text: Callable[[str], object]


def plain(model: Any) -> Json:
    return dict(model.to_dict(mode="json", exclude_none=True, warnings=False))


class Clients:
    def __init__(self, node: "subprocess.Popen[str]") -> None:
        self.node = node
        # Every use gives its own base URL. These are made once, for their connections.
        options: Json = {"base_url": "http://127.0.0.1", "api_key": "-", "max_retries": 0, "timeout": 60}
        self.sdks: Json = {"openai": openai.OpenAI(**options), "anthropic": anthropic.Anthropic(**options)}

    def ask(self, it: Question) -> Reply:
        if it.way in STREAMED and it.api.name == "chat":
            it.request["stream_options"] = {"include_usage": True}
        if it.way.startswith("js-"):
            return it.api.read(self.in_javascript(it))
        try:
            said = self.in_python(it)
        except Exception as error:
            message = f"{error!r} {getattr(error, 'body', '')}"
            raise Failure(message, getattr(error, "status_code", None)) from error
        return it.api.read(it.api.fold(said) if isinstance(said, list) else said)

    def in_python(self, it: Question) -> Json | list[Json]:
        sdk = self.sdks[it.api.upstream].with_options(base_url=it.base_url, api_key=it.key)
        resource = sdk.chat.completions if it.api.name == "chat" else getattr(sdk, it.api.name)
        if it.way == "py-create":
            return plain(resource.create(**it.request))
        if it.way == "py-raw":
            events = []
            for event in resource.create(**it.request, stream=True):
                events.append(plain(event))
                if text := it.api.text_in(events[-1]):
                    it.on_text(text)
            return events
        with resource.stream(**it.request) as stream:
            for event in stream:
                if event.type in ("content.delta", "response.output_text.delta", "text"):
                    it.on_text(event.text if event.type == "text" else event.delta)
            return plain(getattr(stream, FINAL[it.api.name])())

    def in_javascript(self, it: Question) -> Json:
        assert self.node.stdin and self.node.stdout
        order = {"api": it.api.name, "baseURL": it.base_url, "apiKey": it.key, "request": it.request}
        print(json.dumps(order | {"streamed": it.way in STREAMED}), file=self.node.stdin, flush=True)
        while "text" in (line := json.loads(self.node.stdout.readline())):
            it.on_text(line["text"])
        if "error" in line:
            raise Failure(line["error"], line["status"])
        return dict(line["reply"])


@contextmanager
def started() -> Iterator[Clients]:
    assert (HERE / "node_modules").is_dir(), f"run `npm ci` in {HERE}"
    command = ["node", str(HERE / "client.mjs")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as node:
        try:
            yield Clients(node)
        finally:
            node.terminate()
