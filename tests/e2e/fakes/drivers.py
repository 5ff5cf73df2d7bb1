"""Starts the fakes and reads what they print."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess

import pytest
from harness import BIN, DEADLINE, wait_until

KEY = "made-up-key"
ARGUMENTS = {
    "claude": ["-p", "--output-format", "stream-json", "--verbose", "--allowedTools=Bash"],
    "codex": ["exec", "--json", "-s", "workspace-write", "-c", 'approval_policy="never"'],
    "opencode": ["run", "--format", "json", "-m", "anthropic/model", "--agent", "perch"],
}
USAGE = {"input_tokens": 1, "cache_read_tokens": 20, "cache_write_tokens": 300, "output_tokens": 8}

WIRES = ["claude", "codex", "opencode/anthropic", "opencode/openai", "opencode/other"]

every_cli = pytest.mark.parametrize("cli", ARGUMENTS)


def json_lines(data):
    return [json.loads(line) for line in data.splitlines()]


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def succeeded(cli, events):
    last = events[-1] if events else {}
    if cli == "claude":
        return last.get("type") == "result" and not last["is_error"]
    if cli == "codex":
        return last.get("type") == "turn.completed"
    return last.get("type") == "step_finish" and last["part"]["reason"] == "stop"


def messages(cli, events):
    if cli == "claude":
        blocks = [event["message"]["content"][0] for event in of_type(events, "assistant")]
    elif cli == "codex":
        blocks = [event["item"] for event in of_type(events, "item.completed")]
    else:
        blocks = [event["part"] for event in of_type(events, "text")]
    return [block["text"] for block in blocks if "text" in block]


def buckets(cli, events):
    """Undoes the CLI's overlaps: uncached input, cache reads, cache writes and output."""
    if cli == "claude":
        (used,) = events[-1]["modelUsage"].values()
        names = ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"]
        return [used[name] for name in names]
    if cli == "codex":
        used = events[-1]["usage"]
        cache = [used["cached_input_tokens"], used["cache_write_input_tokens"]]
        return [used["input_tokens"] - sum(cache), *cache, used["output_tokens"]]
    steps = [event["part"]["tokens"] for event in of_type(events, "step_finish")]
    rows = [
        (s["input"], s["cache"]["read"], s["cache"]["write"], s["output"] + s["reasoning"])
        for s in steps
    ]
    return [sum(column) for column in zip(*rows, strict=True)]


def conversation_id(cli, events):
    return events[0][{"claude": "session_id", "codex": "thread_id", "opencode": "sessionID"}[cli]]


class FakeAgent:
    def __init__(self, directory, cleanup):
        self.directory = directory
        self.cleanup = cleanup

    def start(self, cli, script, *arguments, **variables):
        prompt = self.directory / "prompt"
        prompt.write_text(script if isinstance(script, str) else json.dumps(script))
        with prompt.open() as stdin:
            process = subprocess.Popen(
                [BIN / "perch-fake-agent", *ARGUMENTS[cli], *arguments],
                cwd=self.directory,
                env={"PATH": os.defpath, "TMPDIR": str(self.directory), **variables},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def run(self, cli, script, *arguments, **variables):
        process = self.start(cli, script, *arguments, **variables)
        stdout, stderr = process.communicate(timeout=DEADLINE)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def events(self, cli, script, *arguments, **variables):
        result = self.run(cli, script, *arguments, **variables)
        assert result.returncode == 0, result.stderr
        return json_lines(result.stdout)

    def converse(self, wire, url, mcp=None, **variables):
        """Returns the exit code and the events of a run that talks to the model at `url`."""
        cli, arguments, usual = launch_for(wire, url, mcp)
        result = self.run(cli, [{"converse": "Fix the build."}], *arguments, **usual | variables)
        return result.returncode, json_lines(result.stdout)

    def descendant(self):
        """Waits for the file "pid" and returns its pid. The process is killed after the test."""
        file = self.directory / "pid"
        wait_until(lambda: file.exists() and file.read_text().endswith("\n"))
        pid = int(file.read_text())
        handle = os.pidfd_open(pid)

        def kill():
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            os.close(handle)

        self.cleanup.callback(kill)
        return pid


def send(cleanup, address, method, target, body=None, headers=None):
    connection = http.client.HTTPConnection(address, timeout=DEADLINE)
    cleanup.callback(connection.close)
    connection.request(method, target, body and json.dumps(body), headers or {})
    return connection.getresponse()


def event_data(stream):
    return [json.loads(line[6:]) for line in stream.splitlines() if line.startswith(b"data: {")]


def launch_for(wire, url, mcp=None):
    """The CLI, arguments and variables that send one of WIRES to `url`, with this MCP server."""
    cli, _, provider = wire.partition("/")
    mcp = mcp or {}
    if cli == "claude":
        settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": url}})
        servers = json.dumps({"mcpServers": {"perch": mcp}})
        return (
            cli,
            [f"--settings={settings}", f"--mcp-config={servers}"],
            {"ANTHROPIC_API_KEY": KEY},
        )
    if cli == "codex":
        arguments = ["-c", "model_provider=p", "-c", f'model_providers.p={{base_url="{url}/v1"}}']
        for name, value in mcp.items():
            arguments += ["-c", f"mcp_servers.perch.{name}={json.dumps(value)}"]
        return cli, arguments, {"CODEX_API_KEY": KEY}
    if "command" in mcp:
        mcp = {"command": [mcp["command"], *mcp["args"]]}
    config = {"provider": {provider: {"options": {"baseURL": f"{url}/v1"}}}, "mcp": {"perch": mcp}}
    variables = {"OPENCODE_CONFIG_CONTENT": json.dumps(config), f"{provider.upper()}_API_KEY": KEY}
    return cli, ["-m", f"{provider}/model"], variables


class FakeProvider:
    def __init__(self, directory, cleanup):
        self.script = directory / "replies.json"
        self.log = directory / "requests.jsonl"
        self.cleanup = cleanup

    def command(self, replies, *flags):
        self.script.write_text(json.dumps(replies))
        return [BIN / "perch-fake-provider", "--script", self.script, "--log", self.log, *flags]

    def start(self, replies, *flags):
        process = subprocess.Popen(self.command(replies, *flags), stdout=subprocess.PIPE, text=True)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        self.address = process.stdout.readline().strip().removeprefix("http://")
        self.url = f"http://{self.address}"

    def requests(self):
        return json_lines(self.log.read_text()) if self.log.exists() else []

    def bodies(self):
        return [json.loads(entry["body"]) for entry in self.requests()]

    def get(self, route):
        return send(self.cleanup, self.address, "GET", f"/prefix/v1/{route}")

    def post(self, route, headers=None, tool="Bash", **body):
        body = {"tools": [{"name": tool}] if tool else [], **body}
        target = f"/prefix/v1/{route}?beta=true"
        return send(self.cleanup, self.address, "POST", target, body, headers)

    def stream(self, route, **body):
        return event_data(self.post(route, stream=True, **body).read())


class FakeProxy:
    def __init__(self, directory, cleanup):
        self.home = directory / "proxy"
        self.record = directory / "proxy.jsonl"
        self.cleanup = cleanup

    def launch(self, kind, upstream, *switches, **variables):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        self.home.mkdir(0o700, exist_ok=True)
        if kind == "caveman":
            providers = {name: {"base_url": upstream} for name in ("anthropic", "openai")}
            config = {"mode": "compress", "listen": self.address, "providers": providers}
            (self.home / "c.yaml").write_text(json.dumps(config))
            arguments = ["serve"]
            environment = {
                "CAVEMAN_HOME": str(self.home),
                "CAVEMAN_CONFIG": str(self.home / "c.yaml"),
                "CAVEMAN_RECOVERY": "mcp",
                "CAVE_SSRF_ALLOWLIST": upstream.removeprefix("http://"),
            }
        else:
            arguments = f"proxy --host 127.0.0.1 --port {self.port} --mode token --other 1".split()
            environment = {
                "HEADROOM_WORKSPACE_DIR": str(self.home),
                "ANTHROPIC_TARGET_API_URL": upstream,
                "OPENAI_TARGET_API_URL": f"{upstream}/v1",
            }
        self.process = subprocess.Popen(
            [BIN / "perch-fake-proxy", "--record", self.record, *switches, *arguments],
            env=environment | variables,
        )
        self.cleanup.enter_context(self.process)
        self.cleanup.callback(self.process.kill)

    def listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self, *arguments, **variables):
        self.launch(*arguments, **variables)
        wait_until(self.listens)

    def get(self, target):
        return send(self.cleanup, self.address, "GET", target)

    def post(self, target, body, headers=None):
        return send(self.cleanup, self.address, "POST", target, body, headers)

    def recorded(self, event):
        lines = json_lines(self.record.read_text()) if self.record.exists() else []
        return [line for line in lines if line["event"] == event]
