"""A stdio MCP server whose writes lose each other unless they come one at a time."""

import json
import os
import sys
import threading
import time
from pathlib import Path

STORE = Path(os.environ["STORE"])
with STORE.with_suffix(".starts").open("a") as starts:
    print(json.dumps({"pid": os.getpid(), "environment": dict(os.environ)}), file=starts)


def items():
    return json.loads(STORE.read_text()) if STORE.exists() else []


def call(name, arguments):
    if name == "add":
        before = items()
        time.sleep(0.005)
        STORE.write_text(json.dumps([*before, arguments["item"]]))
        if arguments["item"] == "poison":
            os._exit(1)
    if arguments.get("hang"):
        threading.Event().wait()
    return {
        "padding": "x" * arguments.get("pad", 0),
        "content": [{"type": "text", "text": json.dumps(items())}],
    }


def answer(message):
    if message["method"] == "initialize":
        result = {"protocolVersion": "2024-11-05"}
    elif message["method"] == "ping":
        result = {}
    elif message["method"] == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {}} for name in ("add", "list")]}
    else:
        result = call(**message["params"])
    sys.stdout.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}) + "\n")
    sys.stdout.flush()


print("a line that is not JSON", flush=True)
for line in sys.stdin:
    with STORE.with_suffix(".received").open("a") as received:
        received.write(line)
    if "id" in (message := json.loads(line)):
        threading.Thread(target=answer, args=[message], daemon=True).start()
