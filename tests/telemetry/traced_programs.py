"""An agent and two tools, each a process that the OpenTelemetry SDK traces. `OTEL_…` variables set it up."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import anyio
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

TRACER = trace.get_tracer("checks")


class Shop(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        with TRACER.start_as_current_span("POST /orders", propagate.extract(self.headers)):
            self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()


def serve_shop(port: str) -> None:
    HTTPServer(("127.0.0.1", int(port)), Shop).serve_forever()


def serve_desk() -> None:
    """The MCP SDK makes the spans here, and in the client below."""
    server = MCPServer("desk", log_level="WARNING")

    @server.tool()
    def echo(text: str) -> str:
        return text

    server.run()


async def act(door: dict) -> None:
    """Makes an allowed call and a refused one."""
    with TRACER.start_as_current_span("turn") as turn:
        print(f"{turn.get_span_context().trace_id:032x}")
        async with httpx2.AsyncClient(headers=door.get("headers"), trust_env=False, timeout=60) as http:
            if "propose" in door:
                for text in ("hello", "forbidden"):
                    with TRACER.start_as_current_span("POST /v1/propose"):
                        propagate.inject(headers := {})
                        call = {"action": "order", "value": {"text": text}}
                        await http.post(door["propose"], json=call, headers=headers)
                return
            if "mcp" in door:
                transport = streamable_http_client(door["mcp"], http_client=http)
            else:
                transport = stdio_client(StdioServerParameters(**door["stdio"]))
            async with Client(transport, mode=door["mode"], read_timeout_seconds=60) as client:
                for text in ("hello", "forbidden"):
                    await client.call_tool("echo", {"text": text})


if __name__ == "__main__":
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    programs = {"shop": serve_shop, "desk": serve_desk, "agent": lambda it: anyio.run(act, json.loads(it))}
    programs[sys.argv[1]](*sys.argv[2:])
