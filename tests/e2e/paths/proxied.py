"""A perch whose proxy is perch-fake-proxy, with both ends of its gateway in a test's hands."""

import hashlib
import http.client
import http.server
import json
import shlex
import threading
from urllib.parse import urlsplit

from harness import BIN, DEADLINE, gate, outcome, processes_with, script, wait_until
from scripted import KEY_VARIABLES, KEYS, Provider

PROXIES = ["caveman", "headroom"]
COMPLETED = ("SUCCEEDED", "COMPLETED")
KEY = KEYS["anthropic"]
# Long enough for a proxy to shorten.
LONG_OUTPUT = "seq 1000 1999"
LONG_TEXT = "".join(f"line {number}\n" for number in range(1000))
TASK = "Fix the gearbox."


def route(session):
    return (
        session["path"].removeprefix("PATH_"),
        session["path_reason"].removeprefix("PATH_REASON_"),
    )


def effect(session):
    return session["traffic"]["effect"].removeprefix("PROXY_EFFECT_")


def gateway_of(session_id):
    mark = f"PERCH_SESSION_ID={session_id}".encode()
    ours = set(processes_with("environ", lambda variables: mark in variables))
    (pid,) = ours & set(processes_with("cmdline", lambda argv: argv[0].endswith(b"/perch-gateway")))
    return pid


class Proxied:
    def __init__(self, perch, name, **provider):
        self.perch = perch
        self.name = name
        self.table = f"paths.{name}"
        self.record = perch.root / "proxy.jsonl"
        self.binary = perch.root / "proxy"
        self.provider = Provider(perch.root, KEY, **provider)
        self.provider.play({"text": "Done."})
        perch.env.update(dict.fromkeys(KEY_VARIABLES.values(), KEY))
        self.use_upstream(self.provider.url)
        self.install()
        self.configure(expose_retrieval=True)

    def use_upstream(self, url):
        self.perch.configure({f"providers.{name}": {"url": url} for name in KEYS})

    def leave_upstream_to_the_user(self):
        for name in KEYS:
            del self.perch.tables[f"providers.{name}"]
        self.perch.configure({})

    def configure(self, **keys):
        self.perch.configure({self.table: keys})

    def install(self, *faults, at=1, switches=(), record=True):
        """Pins a proxy with these faults."""
        flags = [flag for fault in faults for flag in ("--fault", fault)]
        flags += ["--record", self.record] if record else []
        command = [BIN / "perch-fake-proxy", *flags, "--at", at, *switches]
        self.binary.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        self.binary.chmod(0o700)
        digest = hashlib.sha256(self.binary.read_bytes()).hexdigest()
        self.configure(binary=str(self.binary), sha256=digest)
        if self.name == "caveman":
            self.configure(mcp_binary=str(self.binary), mcp_sha256=digest)

    def run(self, *flags, steps=({"converse": TASK},), path=None, **options):
        return self.perch.run("--path", path or self.name, *flags, script(*steps), **options)

    def open(self, *flags, path=None, **options):
        return Client(self.perch, "--path", path or self.name, *flags, **options)

    def recorded(self, event):
        lines = self.record.read_bytes().split(b"\n")[:-1] if self.record.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["event"] == event]

    def starts(self):
        return [start for start in self.recorded("start") if start["role"] == self.name]

    def requests(self):
        """The requests for a model that the proxy received."""
        return [request for request in self.recorded("request") if request["turn"]]

    def close(self):
        self.provider.close()


class Client:
    """A running command's view of its gateway. The test sends the requests in its place."""

    def __init__(self, perch, *flags, prelude="", **options):
        self.perch = perch
        self.name = f"client{len(list(perch.work.glob('client*.env')))}"
        self.done = perch.work / f"{self.name}.done"
        file = perch.work / f"{self.name}.env"
        command = f"{prelude}env -0 > {self.name}; mv {self.name} {file.name}; {gate(self.done)}"
        self.id = perch.start(*flags, "--", "sh", "-c", command, **options)
        wait_until(file.exists, "the command's start")
        self.env = dict(entry.split("=", 1) for entry in file.read_text().split("\0")[:-1])

    def send(self, url, body, headers=None, method="POST"):
        """The response, whose body has not been read."""
        parts = urlsplit(url)
        connection = http.client.HTTPConnection(parts.netloc, timeout=DEADLINE)
        data = json.dumps(body) if isinstance(body, dict) else body
        fields = {"content-type": "application/json", **(headers or {})}
        connection.request(method, url.removeprefix(f"http://{parts.netloc}"), data, fields)
        return connection.getresponse()

    def messages(self, body, headers=None, query=""):
        url = f"{self.env['ANTHROPIC_BASE_URL']}/v1/messages{query}"
        return self.send(url, body, {"x-api-key": KEY, **(headers or {})})

    def openai(self, path, body, headers=None):
        url = self.env["OPENAI_BASE_URL"] + path
        return self.send(url, body, {"authorization": f"Bearer {KEY}", **(headers or {})})

    def finish(self):
        self.done.touch()
        session = self.perch.wait(self.id)
        assert outcome(session) == COMPLETED, session["exit_detail"]
        return session


def conversation(*results, tool="Bash", **fields):
    """A Messages request in which each of `results` answers a call. A dict gives its fields."""
    messages = [{"role": "user", "content": TASK}]
    for index, result in enumerate(results):
        call = {"type": "tool_use", "id": f"t{index}", "name": tool, "input": {}}
        answer = result if isinstance(result, dict) else {"content": result}
        messages += [
            {"role": "assistant", "content": [call]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": f"t{index}", **answer}],
            },
        ]
    tools = [{"name": tool, "input_schema": {"type": "object"}}]
    return {"model": "claude-sonnet-4-5", "tools": tools, "messages": messages, **fields}


def event(name, **fields):
    return f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n".encode()


TEXT_STREAM = [
    event("message_start", message={"content": [], "usage": {"input_tokens": 7}}),
    event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
    event("content_block_delta", index=0, delta={"type": "text_delta", "text": "Hello"}),
    event("content_block_stop", index=0),
    event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 3}),
    event("message_stop"),
]


class Upstream(http.server.ThreadingHTTPServer):
    """A provider that keeps its requests as they came, and answers with `pieces`, a chunk each.

    A piece that is a threading.Event is waited for, and None drops the connection.
    """

    def __init__(self, context=None):
        super().__init__(("127.0.0.1", 0), UpstreamHandler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.fields = {"content-type": "text/event-stream"}
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.status = 200
        self.pieces = TEXT_STREAM
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """Gateways hang up on purpose."""

    def close(self):
        self.shutdown()
        self.server_close()


class UpstreamHandler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append({"target": self.path, "headers": self.headers, "body": body})
        self.server.may_answer.wait(DEADLINE)
        self.send_response(self.server.status)
        for name, value in {**self.server.fields, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in [*self.server.pieces, b""]:
            if piece is None:
                self.close_connection = True
                return
            if isinstance(piece, threading.Event):
                piece.wait(DEADLINE)
            else:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    do_GET = do_POST

    def log_message(self, *arguments):
        pass
