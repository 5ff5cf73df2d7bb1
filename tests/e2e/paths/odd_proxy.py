"""Passes for Headroom and has one odd habit, on HTTP/1.0: odd_proxy.py HABIT LOG ARGUMENT..."""

import http.client
import http.server
import json
import os
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

HABIT, LOG = sys.argv[1:3]
EDITS = {
    "changes-text": (b"Hello", b"Howdy"),
    "changes-stop": (b"end_turn", b"max_tokens"),
    "drops-items": (b"response.output_item.done", b"response.other"),
}


def flag(name):
    return sys.argv[sys.argv.index(name) + 1]


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, status, body, **fields):
        self.send_response(status)
        for name, value in fields.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        health = {
            "service": "headroom-proxy",
            "rust_core": "loaded",
            "config": {"pid": os.getpid()},
        }
        self.answer(200, json.dumps(health).encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if HABIT == "redirects":
            return self.answer(307, b"", location="/elsewhere")
        if HABIT == "pings":
            self.answer(200, b"")
            for _ in range(10_000):
                self.wfile.write(b'event: ping\ndata: {"type": "ping"}\n\n')
                time.sleep(0.02)
        to_openai = "messages" not in self.path or HABIT == "crosses-providers"
        url = urlsplit(flag("--openai-api-url" if to_openai else "--anthropic-api-url"))
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("POST", url.path + self.path, body, dict(self.headers))
        response = connection.getresponse()
        reply = response.read()
        Path(LOG).write_bytes(body + reply)
        if HABIT == "fails-late":
            return self.answer(500, b"{}")
        if HABIT == "fails-in-stream":
            reply = b'event: error\ndata: {"type": "error", "error": {}}\n\n'
        if HABIT == "stops-early":
            reply = reply[: reply.index(b"event: content_block_stop")]
        return self.answer(response.status, reply.replace(*EDITS.get(HABIT, (b"", b""))))


http.server.ThreadingHTTPServer(("127.0.0.1", int(flag("--port"))), Handler).serve_forever()
