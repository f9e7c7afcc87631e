"""An MCP server with one tool, as a user might have set up."""

import json
import sys

TOOL = {"name": "extra_canary", "description": "Does nothing.", "inputSchema": {"type": "object", "properties": {}}}

for line in sys.stdin:
    request = json.loads(line)
    reply = {"error": {"code": -32601, "message": "no such method"}}
    if request.get("method") == "initialize":
        info = {"capabilities": {"tools": {}}, "serverInfo": {"name": "extra", "version": "1"}}
        reply = {"result": info | {"protocolVersion": request["params"]["protocolVersion"]}}
    elif request.get("method") == "tools/list":
        reply = {"result": {"tools": [TOOL]}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
