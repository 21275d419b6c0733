"""An MCP server on stdio that writes down how it was started, in the file that its first argument names."""

import json
import os
import sys
from pathlib import Path

variables = {name: value for name, value in os.environ.items() if name.startswith("NOTES_")}
Path(sys.argv[1]).write_text(json.dumps({"args": sys.argv[2:], "env": variables, "cwd": os.getcwd()}))
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("list_notes", "get_note")]

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    info = {"capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
    results = {
        "initialize": {"protocolVersion": "2025-06-18", **info},
        "tools/list": {"tools": TOOLS},
        "ping": {},
    }
    if request["method"] in results:
        reply = {"result": results[request["method"]]}
    else:
        reply = {"error": {"code": -32601, "message": "no such method"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
