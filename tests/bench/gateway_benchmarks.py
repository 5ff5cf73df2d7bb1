"""The gateway beside nginx. Each benchmark yields rows as those of session_benchmarks do."""

import contextlib
import socket
import subprocess

from harness import BIN, wait_until
from paths.proxied import Proxied, gateway_of
from session_benchmarks import MIB, TOOLS, resident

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


ALL = {"gateway": gateway}
