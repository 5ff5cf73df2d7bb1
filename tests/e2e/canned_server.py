"""An MCP server on stdio that answers from a file: canned_server.py TOOLS.json

The file maps each tool's name to its `result`, and perhaps its `inputSchema`. The server makes
TOOLS.started as it starts.
"""

import json
import sys
from pathlib import Path


def text(words, **fields):
    return {"result": {"content": [{"type": "text", "text": words}], **fields}}


def command(file, tools):
    """Writes `tools` to `file`, and returns the command that serves them."""
    file.write_text(json.dumps(tools))
    return [sys.executable, "-B", __file__, str(file)]


def send(**fields):
    print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)


def answer(tools, method, params):
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "canned", "version": "1"}}
        return {"result": {"protocolVersion": params["protocolVersion"], **about}}
    if method == "tools/list":
        schemas = {
            name: tool.get("inputSchema", {"type": "object"}) for name, tool in tools.items()
        }
        listed = [{"name": n, "description": n, "inputSchema": s} for n, s in schemas.items()]
        return {"result": {"tools": listed}}
    if method == "tools/call":
        return {"result": tools[params["name"]]["result"]}
    if method == "ping":
        return {"result": {}}
    return {"error": {"code": -32601, "message": "no such method"}}


def serve(file):
    tools = json.loads(file.read_text())
    file.with_suffix(".started").touch()
    for message in map(json.loads, sys.stdin):
        if "id" in message and "method" in message:
            send(id=message["id"], **answer(tools, message["method"], message.get("params", {})))


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
