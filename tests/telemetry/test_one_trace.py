"""One trace leads from an agent through the guard to a tool.

All three send their spans to Rotel, a real collector. It passes them on to a server here, which reads them
with OpenTelemetry's own message definitions.
"""

import gzip
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path

import harness
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

PROGRAMS = [sys.executable, str(Path(__file__).with_name("traced_programs.py"))]
CONTROL_TOKEN = "a-control-token-for-the-checks"


def attributes(message: Span) -> dict[str, object]:
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in message.attributes}


@dataclass
class Collector:
    url: str
    spans: list[tuple[str, Span]]  # each with the name of its service

    def settings(self, service: str) -> dict[str, str]:
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "OTEL_SERVICE_NAME": service}

    def of(self, service: str, trace_id: str) -> list[Span]:
        found = [span for name, span in self.spans if name == service and span.trace_id.hex() == trace_id]
        return sorted(found, key=lambda span: span.start_time_unix_nano)


class Backend(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        request = ExportTraceServiceRequest.FromString(body)
        for group in request.resource_spans:
            service = attributes(group.resource)["service.name"]
            self.server.spans += [(service, span) for scope in group.scope_spans for span in scope.spans]
        self.send_response(200)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture(scope="module")
def collector() -> Iterator[Collector]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Backend) as backend:
        backend.spans = []
        threading.Thread(target=backend.serve_forever, daemon=True).start()
        port = harness.free_port()
        flags = [
            f"--otlp-http-endpoint=127.0.0.1:{port}",
            f"--otlp-grpc-endpoint=127.0.0.1:{harness.free_port()}",
            f"--otlp-exporter-endpoint=http://127.0.0.1:{backend.server_port}",
            "--otlp-exporter-protocol=http",
            "--otlp-exporter-compression=gzip",
        ]
        with harness.running([str(files("rotel") / "rotel-agent"), "start", *flags]):
            harness.wait_for(lambda: harness.is_listening(port), "the collector")
            yield Collector(f"http://127.0.0.1:{port}", backend.spans)
        backend.shutdown()


@pytest.fixture(scope="module")
def policy(collector: Collector, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    path, port = tmp_path_factory.mktemp("telemetry") / "policy.yaml", harness.free_port()
    desk = {"command": [*PROGRAMS, "desk"], "env": collector.settings("tool"), "timeout": "60s"}
    grant = {"args": {"text": {"is": "hello"}}}
    text = {
        "version": 1,
        "upstreams": {"shop": {"http": f"http://127.0.0.1:{port}"}, "desk": desk},
        "tools": {"order": {"upstream": "shop", "request": "POST /orders"}, "echo": {"upstream": "desk"}},
        "tasks": {"work": {"allow": {"order": grant, "echo": grant}}},
    }
    path.write_text(json.dumps(text))
    with harness.running([*PROGRAMS, "shop", str(port)], collector.settings("tool")):
        harness.wait_for(lambda: harness.is_listening(port), "the shop")
        yield path


@pytest.mark.parametrize(
    ("door", "mode", "name"),
    [
        ("propose", None, "execute_tool order"),
        ("mcp", "auto", "tools/call echo"),
        ("stdio", "legacy", "tools/call echo"),
    ],
)
def test_one_trace_leads_from_the_agent_through_the_guard_to_the_tool(
    binary: Path, collector: Collector, policy: Path, tmp_path: Path, door: str, mode: str | None, name: str
) -> None:
    flags = ["--policy", str(policy), "--data", str(tmp_path)]
    env = collector.settings("guard") | {"OTEL_EXPORTER_OTLP_COMPRESSION": "none" if mode else "gzip"}
    started = time.time_ns()
    with ExitStack() as stack:
        if door == "stdio":
            plan = {"stdio": {"command": str(binary), "args": ["mcp", "--task", "work", *flags], "env": env}}
        else:
            listeners = ["--listen", "127.0.0.1:0", "--control", "127.0.0.1:0"]
            env |= {"TASKGATE_CONTROL_TOKEN": CONTROL_TOKEN, "OTEL_BSP_SCHEDULE_DELAY": "50"}
            pid = stack.enter_context(harness.running([str(binary), "serve", *flags, *listeners], env))
            guard = harness.Guard(pid, *harness.addresses(tmp_path), CONTROL_TOKEN)
            token = guard.control("/v1/tasks", {"kind": "work"})["token"]
            url = guard.agent_url + ("/mcp" if door == "mcp" else "/v1/propose")
            plan = {door: url, "headers": {"Authorization": f"Bearer {token}"}}
        agent = [*PROGRAMS, "agent", json.dumps(plan | {"mode": mode})]
        trace_id = subprocess.check_output(
            agent, env=os.environ | collector.settings("agent"), text=True, timeout=120
        ).strip()
        harness.wait_for(lambda: len(collector.of("guard", trace_id)) == 2, "the guard's spans")
        harness.wait_for(lambda: bool(collector.of("tool", trace_id)), "the tool's span")
        harness.wait_for(lambda: "turn" in [it.name for it in collector.of("agent", trace_id)], "the turn")

    allowed, refused = collector.of("guard", trace_id)
    callers = {it.span_id: it for it in collector.of("agent", trace_id)}
    assert [it.parent_span_id for it in collector.of("tool", trace_id)] == [allowed.span_id]
    assert allowed.parent_span_id != refused.parent_span_id
    for span, outcome in ((allowed, "completed"), (refused, "blocked")):
        caller = callers[span.parent_span_id]
        assert callers[caller.parent_span_id].name == "turn"
        assert (span.name, span.kind) == (name, Span.SPAN_KIND_SERVER)
        assert span.status.code == Status.STATUS_CODE_UNSET
        assert started < span.start_time_unix_nano < span.end_time_unix_nano < caller.end_time_unix_nano
        assert attributes(span)["taskgate.outcome"] == outcome
        assert attributes(span)["taskgate.shadow"] is False
        assert attributes(span).get("network.transport") == {"mcp": "tcp", "stdio": "pipe"}.get(door)
    assert attributes(refused)["taskgate.reason"] == "argument_not_allowed"
    assert "hello" not in str(allowed) and "forbidden" not in str(refused)
