"""A server written with the official Python SDK. It logs each tool that runs."""

import argparse
import json
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--log", type=Path, required=True)
parser.add_argument("--prefix", default="", help="starts each tool's name")
parser.add_argument("--port", type=int, help="serve HTTP on this loopback port, in place of stdio")
options = parser.parse_args()
server = MCPServer("notes", log_level="WARNING")
log = options.log.open("a", buffering=1)


class Signature(BaseModel):
    name: str


def ran(tool: str, **args: object) -> str:
    print(json.dumps({tool: args}), file=log)
    return f"{tool}: done"


def ask_name() -> Elicit[Signature]:
    return Elicit("Who signs?", Signature)


@server.tool(options.prefix + "add")
def add(book: str, stars: int) -> str:
    return ran("add", book=book, stars=stars)


@server.tool(options.prefix + "erase")
def erase(book: str) -> str:
    return ran("erase", book=book)


@server.tool(options.prefix + "sign")
def sign(signature: Annotated[Signature, Resolve(ask_name)]) -> str:
    return ran("sign", name=signature.name)


if options.port:
    server.run("streamable-http", host="127.0.0.1", port=options.port)
else:
    server.run()
