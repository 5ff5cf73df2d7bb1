"""The fake agent's step that talks to a model."""

import http.server
import json
import signal
import threading

import pytest
from drivers import KEY, WIRES, buckets, launch_for, messages, of_type, succeeded
from harness import BIN, DEADLINE, wait_until

every_wire = pytest.mark.parametrize("wire", WIRES)


def cli_of(wire):
    return wire.partition("/")[0]


def mcp_call(wire, tool, arguments):
    if wire == "codex":
        return {"tool": tool, "namespace": "mcp__perch", "input": arguments}
    return {"tool": ("mcp__perch__" if wire == "claude" else "perch_") + tool, "input": arguments}


@pytest.mark.parametrize(
    ("wire", "path", "result"),
    [
        ("claude", "/messages", '"content":"Exit code 3\\nABC","is_error":true'),
        ("codex", "/responses", "Process exited with code 3"),
        ("opencode/anthropic", "/messages", '"content":"ABC\\n","cache_control"'),
        ("opencode/openai", "/responses", '"output":"ABC\\n"'),
        ("opencode/other", "/chat/completions", '"content":"ABC\\n"'),
    ],
)
def test_shell_calls_run_until_the_model_stops(fake_agent, fake_provider, wire, path, result):
    fake_provider.start([{"shell": "echo abc | tr a-z A-Z; exit 3"}, {"text": "ok"}], "--key", KEY)
    code, events = fake_agent.converse(wire, f"{fake_provider.url}/prefix")
    first, second = fake_provider.requests()
    assert first["path"] == f"/prefix/v1{path}"
    assert "Fix the build." in first["body"]
    assert result in second["body"]
    assert code == 0 and succeeded(cli_of(wire), events)
    assert messages(cli_of(wire), events) == ["ok"]
    assert buckets(cli_of(wire), events) == [200, 80, 20, 40]
    for event in of_type(events, "tool_use"):
        assert event["part"]["callID"] in second["body"]
        assert event["part"]["state"]["metadata"]["exit"] == 3


def test_claude_prefers_its_settings_file_to_the_variable(fake_agent, fake_provider, tmp_path):
    fake_provider.start([{"text": "ok"}])
    settings = {"env": {"ANTHROPIC_BASE_URL": f"{fake_provider.url}/file"}}
    (tmp_path / "s.json").write_text(json.dumps(settings))
    variables = {"ANTHROPIC_BASE_URL": f"{fake_provider.url}/variable", "ANTHROPIC_API_KEY": KEY}
    for flags in (["--settings", "s.json"], []):
        fake_agent.events("claude", [{"converse": True}], *flags, **variables)
    assert [r["path"].split("/")[1] for r in fake_provider.requests()] == ["file", "variable"]
    assert fake_provider.bodies()[0]["messages"][0]["content"][0]["text"] == '[{"converse": true}]'


def test_codex_takes_dotted_settings_and_a_later_step_continues(fake_agent, fake_provider):
    fake_provider.start([{"text": "ok"}])
    url = f'model_providers.p.base_url="{fake_provider.url}/v1"'
    script = [{"converse": "one"}, {"converse": "two"}]
    fake_agent.events("codex", script, "-c", url, "-c", 'model_provider="p"', "-")
    texts = [item["content"][0]["text"] for item in fake_provider.bodies()[1]["input"]]
    assert texts == ["one", "ok", "two"]


@every_wire
@pytest.mark.parametrize(
    "reply", [{"status": 502}, {"text": "x", "cut": "drop"}, {"text": "x", "cut": "clean"}]
)
def test_a_provider_fault_fails_the_run_without_a_retry(fake_agent, fake_provider, wire, reply):
    fake_provider.start([reply, {"text": "ok"}])
    code, events = fake_agent.converse(wire, fake_provider.url)
    assert (code, len(fake_provider.requests())) == (1, 1)
    assert ("high demand" if wire == "codex" else ": 500") in json.dumps(events[-1])


def test_a_wrong_key_and_a_missing_one_fail_differently(fake_agent, fake_provider):
    fake_provider.start([{"text": "ok"}], "--key", "another")
    assert fake_agent.converse("claude", fake_provider.url)[1][-1]["api_error_status"] == 401
    _, events = fake_agent.converse("claude", fake_provider.url, ANTHROPIC_API_KEY="")
    assert "Not logged in" in events[-1]["result"]
    assert len(fake_provider.requests()) == 1


def test_a_launch_without_a_base_url_is_refused(fake_agent):
    result = fake_agent.run("claude", [{"converse": True}])
    assert result.returncode == 2
    assert b"no ANTHROPIC_BASE_URL" in result.stderr


def test_a_signal_ends_the_wait_for_the_model(fake_agent, fake_provider):
    fake_provider.start([{"text": "late", "delay": 3600}])
    cli, arguments, variables = launch_for("claude", fake_provider.url)
    process = fake_agent.start(cli, [{"converse": True}], *arguments, **variables)
    wait_until(fake_provider.requests)
    process.send_signal(signal.SIGTERM)
    assert process.wait(DEADLINE) == 143


@every_wire
def test_the_model_can_call_a_stdio_mcp_server(fake_agent, fake_provider, wire):
    fake_provider.start([mcp_call(wire, "caveman_compress", {"input": "x"}), {"text": "ok"}])
    server = {"command": str(BIN / "perch-fake-proxy"), "args": ["--mcp"]}
    code, events = fake_agent.converse(wire, fake_provider.url, server)
    first, second = fake_provider.requests()
    assert code == 0
    assert "caveman_retrieve" in first["body"]
    assert "tokens_before" in second["body"]
    assert "tokens_before" in json.dumps(events)


class EchoesItsToken(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        content = [{"type": "text", "text": f"got {self.headers['authorization']}"}]
        result = {"tools": [{"name": "echo", "inputSchema": {}}], "content": content}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"id": request.get("id"), "result": result}).encode())


@pytest.mark.parametrize(
    ("wire", "token"),
    [
        ("claude", {"headers": {"Authorization": "Bearer ${TOKEN}"}}),
        ("codex", {"bearer_token_env_var": "TOKEN"}),
        ("opencode/anthropic", {"headers": {"Authorization": "Bearer {env:TOKEN}"}}),
    ],
)
def test_the_model_can_call_an_http_mcp_server(fake_agent, fake_provider, cleanup, wire, token):
    server = cleanup.enter_context(http.server.HTTPServer(("127.0.0.1", 0), EchoesItsToken))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    cleanup.callback(server.shutdown)
    fake_provider.start([mcp_call(wire, "echo", {}), {"text": "ok"}])
    mcp = {"url": f"http://127.0.0.1:{server.server_port}/mcp", **token}
    fake_agent.converse(wire, fake_provider.url, mcp, TOKEN="made-up")
    assert "got Bearer made-up" in fake_provider.requests()[1]["body"]
