"""The gateway beside nginx, and its router beside a direct call."""

import contextlib
import http.client
import io
import json
import socket
import subprocess
from statistics import median
from urllib.parse import urlsplit

from harness import BIN, wait_until
from knowledge.sources import STDIO_STORE, Router
from paths.proxied import Proxied, gateway_of
from session_benchmarks import MIB, TOOLS, resident, seconds

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; client_body_buffer_size 1m; keepalive_requests 100000;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  upstream provider {{ server 127.0.0.1:{upstream}; keepalive 4; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{
      proxy_pass http://provider; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off;
    }}
  }}
}}
"""


def start(stack, *command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.kill)
    return process


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def await_server(port):
    def accepts():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(accepts, f"a server on port {port}")
    return f"http://127.0.0.1:{port}"


def ask(turns, *urls):
    lines = subprocess.check_output([TOOLS / "bench-relay", "ask", str(turns), *urls], text=True)
    return [[float(figure) for figure in line.split()] for line in lines.splitlines()]


def gateway(perch):
    with contextlib.ExitStack() as stack:
        provider = start(stack, TOOLS / "bench-relay", "serve", stdout=subprocess.PIPE)
        upstream = int(provider.stdout.readline())
        bare = await_server(upstream)

        port = free_port()
        (perch.root / "nginx.conf").write_text(NGINX.format(port=port, upstream=upstream))
        start(stack, "/usr/sbin/nginx", "-p", perch.root, "-c", "nginx.conf", "-e", "stderr")
        nginx = await_server(port)

        port = free_port()
        flags = [
            "--fault",
            "pass-through",
            "proxy",
            "--port",
            str(port),
            "--anthropic-api-url",
            bare,
        ]
        start(stack, BIN / "perch-fake-proxy", *flags, env=perch.env, stdout=subprocess.DEVNULL)
        proxy = await_server(port)

        rig = stack.enter_context(contextlib.closing(Proxied(perch, "headroom")))
        rig.install("pass-through", record=False)
        rig.use_upstream(bare)
        one, two = rig.open("--max-spend", "1000", path="direct"), rig.open()
        urls = [bare, nginx, one.env["ANTHROPIC_BASE_URL"], proxy, two.env["ANTHROPIC_BASE_URL"]]

        ask(100, *urls)
        early = resident(gateway_of(two.id))
        times = ask(1000, *urls)
        late = resident(gateway_of(two.id))
        assert two.finish()["traffic"]["calls"] == "1102"

    for kind, (name, limit) in enumerate([("400 KB request", 2), ("streamed event", 0.2)]):
        floor, peer, direct, proxy_alone, both_sides = (way[kind] for way in times)
        per_pass = (both_sides - proxy_alone) / 2
        yield f"{name}, with nothing between", floor, "ms", None
        yield "  added by nginx", peer - floor, "ms", None
        yield "  added by the gateway on Direct", direct - floor, "ms", limit
        yield "  added by each pass, shield and witness on", per_pass, "ms", limit
        yield "  that over nginx's", per_pass / (peer - floor), "x", None
    yield "the gateway's resident memory", late / MIB, "MiB", 20
    yield "  gained over 1,000 turns", (late - early) / MIB, "MiB", 0.5


def stdio_milliseconds(send, calls=1000):
    message = {"id": 1, "method": "tools/call", "params": {"name": "list", "arguments": {}}}
    return median(seconds(lambda: send(json.dumps(message).encode())) for _ in range(calls)) * 1000


def router(perch):
    with contextlib.ExitStack() as stack:
        server = start(stack, TOOLS / "bench-calls", "serve", stdout=subprocess.PIPE)
        url = await_server(int(server.stdout.readline())) + "/mcp"
        usual = {"kind": "memory", "purpose": "p", "reads": ["search", "list"]}
        variables = {"STORE": str(perch.root / "store.json")}
        perch.configure(
            {
                "knowledge.web": {**usual, "url": url},
                "knowledge.local": {**usual, "command": STDIO_STORE},
                "knowledge.local.env": variables,
            }
        )
        env = Router(perch, "web", "local").env
        ways = [url, "none", env["PERCH_MCP_URL"], env["PERCH_MCP_TOKEN"]]
        direct, routed = map(
            float, subprocess.check_output([TOOLS / "bench-calls", "ask", *ways]).split()
        )

        own = start(
            stack,
            *STDIO_STORE,
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        lines = io.BufferedReader(own.stdout)
        lines.readline()
        piped = stdio_milliseconds(lambda body: (own.stdin.write(body + b"\n"), lines.readline()))
        connection = http.client.HTTPConnection(urlsplit(env["PERCH_MCP_URL"]).netloc)
        fields = {"authorization": f"Bearer {env['PERCH_MCP_TOKEN']}"}

        def post(body):
            connection.request("POST", "/mcp", body, fields)
            assert b"[]" in connection.getresponse().read()

        kept = stdio_milliseconds(post)

    yield "a direct call over HTTP, with a result of 4 KB", direct, "ms", None
    yield "  added by the router", routed - direct, "ms", 1
    yield "a direct call of a stdio server", piped, "ms", None
    yield "  added by the router, the keeper and HTTP", kept - piped, "ms", 1


ALL = {"gateway": gateway, "router": router}
