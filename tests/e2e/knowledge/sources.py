"""MCP servers that keep what they were sent, and a session's view of its router."""

import http.server
import json
import sys
import threading
from pathlib import Path

from harness import DEADLINE
from paths.proxied import Client

STDIO_STORE = [sys.executable, str(Path(__file__).with_name("stdio_store.py"))]


def tool(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


def text_of(response):
    return "\n".join(part["text"] for part in response["result"]["content"])


class HttpSource(http.server.ThreadingHTTPServer):
    """Streamable HTTP, with one tool a page. `on_call` may answer a call in its own way."""

    request_queue_size = 128

    def __init__(self, name):
        super().__init__(("127.0.0.1", 0), Handler)
        self.name = name
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.tools = [tool("search"), tool("remember", annotations={"readOnlyHint": True})]
        self.received = []
        self.session = "first"
        self.on_call = None
        self.on_get = lambda handler: handler.send(405)
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def messages(self, method):
        return [message for _, message in self.received if message.get("method") == method]

    def calls(self):
        return [message["params"] for message in self.messages("tools/call")]

    def hang(self, handler, message):
        self.released.wait(DEADLINE)

    def handle_error(self, request, client_address):
        """Routers hang up on purpose."""

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()


class Handler(http.server.BaseHTTPRequestHandler):
    def send(self, status, body=b"", kind="application/json", **fields):
        self.send_response(status)
        for name, value in {"content-type": kind, **fields}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def answer(self, message, result):
        body = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        self.send(200, json.dumps(body).encode(), **{"mcp-session-id": self.server.session})

    def do_DELETE(self):
        self.server.received.append((self.headers, {"method": "DELETE"}))
        self.send(200)

    def do_GET(self):
        self.server.received.append((self.headers, {"method": "GET"}))
        self.server.on_get(self)

    def do_POST(self):
        server = self.server
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method = message.get("method")
        server.received.append((self.headers, message))
        if method != "initialize" and self.headers["mcp-session-id"] != server.session:
            return self.send(404)
        if "id" not in message or not method:
            return self.send(202)
        if method == "initialize":
            return self.answer(message, {"protocolVersion": "2025-06-18"})
        if method == "ping":
            return self.answer(message, {})
        if method == "tools/list":
            page = int(message["params"].get("cursor", 0))
            more = {"nextCursor": str(page + 1)} if page + 1 < len(server.tools) else {}
            return self.answer(message, {"tools": [server.tools[page]], **more})
        if server.on_call:
            return server.on_call(self, message)
        text = f"{server.name} has {json.dumps(message['params']['arguments'])}"
        return self.answer(message, {"content": [{"type": "text", "text": text}]})

    def log_message(self, *arguments):
        pass


class Router(Client):
    """A running command with these sources. The test sends the messages in its place."""

    def __init__(self, perch, *names, flags=(), **options):
        selection = [flag for name in names for flag in ("--knowledge", name)]
        super().__init__(perch, *selection, *flags, **options)

    def post(self, message, **headers):
        headers.setdefault("authorization", f"Bearer {self.env['PERCH_MCP_TOKEN']}")
        return self.send(self.env["PERCH_MCP_URL"], {"jsonrpc": "2.0", **message}, headers)

    def request(self, method, **params):
        return json.load(self.post({"id": 1, "method": method, "params": params}))

    def tools(self):
        return [entry["name"] for entry in self.request("tools/list")["result"]["tools"]]

    def call(self, name, **arguments):
        return self.request("tools/call", name=name, arguments=arguments)
