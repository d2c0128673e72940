"""An MCP server on standard input and output, with one tool."""

import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "db", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "migrate", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "migrated"}]},
}

for request in map(json.loads, sys.stdin):
    if "id" in request:
        print(
            json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": RESULTS.get(request["method"], {})}),
            flush=True,
        )
