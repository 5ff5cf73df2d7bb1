"""The router with the reference MCP servers, the real agents and the official conformance suite."""

import contextlib
import http.client
import http.server
import itertools
import json
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from canned_server import command, text
from harness import DEADLINE, gate, outcome, processes_with, wait_until
from paths.proxied import COMPLETED, Client, route
from programs import installed
from scripted import carries


def program(name):
    return str(installed("PERCH_TEST_MCP_BIN", name))


class HttpMcp:
    """A client of Streamable HTTP, after its handshake."""

    def __init__(self, url, token=None):
        self.url = urlsplit(url)
        self.ids = itertools.count(1)
        self.headers = {
            "content-type": "application/json",
            "accept": "application/json, text/event-stream",
            **({"authorization": f"Bearer {token}"} if token else {}),
        }
        about = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        greeting = self.ask("initialize", protocolVersion="2025-11-25", **about)
        self.headers["mcp-protocol-version"] = greeting["protocolVersion"]
        self.post(method="notifications/initialized")

    def post(self, **fields):
        """The messages in the response."""
        connection = http.client.HTTPConnection(self.url.netloc, timeout=DEADLINE)
        with contextlib.closing(connection):
            message = json.dumps({"jsonrpc": "2.0", **fields})
            connection.request("POST", self.url.path, message, self.headers)
            response = connection.getresponse()
            body = response.read()
        assert response.status < 300, body
        if session := response.getheader("mcp-session-id"):
            self.headers["mcp-session-id"] = session
        pieces = [body]
        if "event-stream" in response.getheader("content-type", ""):
            pieces = [line[5:] for line in body.splitlines() if line.startswith(b"data:")]
        return [json.loads(piece) for piece in pieces if piece.strip()]

    def ask(self, method, **params):
        reply = self.post(id=next(self.ids), method=method, params=params)[-1]
        assert "result" in reply, reply
        return reply["result"]

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)


def router_of(client):
    return HttpMcp(client.env["PERCH_MCP_URL"], client.env["PERCH_MCP_TOKEN"])


def use_memory(perch):
    """Configures the source `team`, and returns its file."""
    file = perch.root / "memory.jsonl"
    source = {"kind": "memory", "purpose": "team", "preset": "server-memory"}
    perch.configure(
        {
            "knowledge.team": {**source, "command": [program("mcp-server-memory")]},
            "knowledge.team.env": {"MEMORY_FILE_PATH": str(file)},
        }
    )
    return file


def memory_servers(file):
    ours = processes_with("environ", lambda names: os.fsencode(f"MEMORY_FILE_PATH={file}") in names)
    nodes = processes_with("cmdline", lambda argv: argv[0].endswith(b"node"))
    return set(ours) & set(nodes)


def entity(name, *observations):
    return {"name": name, "entityType": "note", "observations": observations}


def test_two_sessions_that_add_20_entities_each_leave_40_through_one_server(perch):
    file = use_memory(perch)
    clients = [Client(perch, "--knowledge", "team") for _ in range(2)]
    routers = [router_of(client) for client in clients]
    names = [f"note {number}" for number in range(40)]

    def add(number):
        result = routers[number % 2].call("create_entities", entities=[entity(names[number])])
        assert not result.get("isError"), result

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(40)))

    assert len(memory_servers(file)) == 1
    stored = [json.loads(line)["name"] for line in file.read_text().splitlines()]
    assert sorted(stored) == sorted(names)
    for client, router in zip(clients, routers, strict=True):
        assert len(router.call("read_graph")["structuredContent"]["entities"]) == 40
        assert [call["write"] for call in client.finish()["knowledge_calls"]].count(True) == 20


def test_the_preset_has_the_tools_that_leave_the_memory_servers_file_alone(perch):
    file = use_memory(perch)
    client = Client(perch, "--knowledge", "team")
    router = router_of(client)
    relation = {"from": "a", "to": "a", "relationType": "is"}
    calls = {
        "create_entities": {"entities": [entity("a")]},
        "create_relations": {"relations": [relation]},
        "add_observations": {"observations": [{"entityName": "a", "contents": ["seen"]}]},
        "read_graph": {},
        "search_nodes": {"query": "a"},
        "open_nodes": {"names": ["a"]},
        "delete_observations": {"deletions": [{"entityName": "a", "observations": ["seen"]}]},
        "delete_relations": {"relations": [relation]},
        "delete_entities": {"entityNames": ["a"]},
    }
    assert {tool["name"] for tool in router.ask("tools/list")["tools"]} == set(calls)

    changes, before = {}, ""
    for tool, arguments in calls.items():
        router.call(tool, **arguments)
        changes[tool], before = file.read_text() != before, file.read_text()

    assert {call["tool"]: call["write"] for call in client.finish()["knowledge_calls"]} == changes


@pytest.fixture
def everything(perch):
    """The URL of server-everything."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen(
        [program("mcp-server-everything"), "streamableHttp"],
        env={"PATH": os.environ["PATH"], "HOME": perch.env["HOME"], "PORT": str(port)},
        stdout=subprocess.DEVNULL,
    )

    def listens():
        assert server.poll() is None, "server-everything has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listens, "server-everything's start")
        yield f"http://127.0.0.1:{port}/mcp"
    finally:
        server.kill()
        server.wait()


def test_results_of_an_http_server_equal_those_of_a_direct_call(perch, everything):
    calls = [
        ("echo", {"message": 'grüße ✓ 😀 "quoted" \\ \n\t\u2028' * 5000}),
        ("get-sum", {"a": 0.1, "b": 1e21}),
        ("get-sum", {"a": "no number"}),
        ("get-tiny-image", {}),
        ("get-structured-content", {"location": "Chicago"}),
        ("get-annotated-message", {"messageType": "error", "includeImage": True}),
        ("get-resource-links", {"count": 3}),
        ("trigger-long-running-operation", {"duration": 0.2, "steps": 2}),
    ]
    source = {"kind": "context", "purpose": "docs", "url": everything, "reads": ["echo"]}
    perch.configure({"knowledge.docs": source})
    client = Client(perch, "--knowledge", "docs")
    direct, router = HttpMcp(everything), router_of(client)

    expected = [direct.call(tool, **arguments) for tool, arguments in calls]

    assert [router.call(tool, **arguments) for tool, arguments in calls] == expected
    assert [bool(result.get("isError")) for result in expected].count(True) == 1
    listed = [
        {tool["name"]: tool["inputSchema"] for tool in each.ask("tools/list")["tools"]}
        for each in (direct, router)
    ]
    assert listed[0] == listed[1]
    session = client.finish()
    stored = [json.loads(perch.cat(call["result"])) for call in session["knowledge_calls"]]
    assert stored == expected
    assert not session["degraded"]


def configure_own_servers(agent):
    """Gives the user and the project servers, and returns the files that they make as they start.

    One has the name under which the manual has the user add `perch mcp`.
    """
    home, work = agent.perch.root / "user", agent.perch.work
    tools = {"own_tool": text("own")}
    argv = {
        name: command(agent.perch.root / f"own-{name}.json", tools)
        for name in ("mine.v2", "perch", "ours")
    }

    def settings(*names):
        if agent.name == "opencode":
            return json.dumps({"mcp": {n: {"type": "local", "command": argv[n]} for n in names}})
        servers = {n: {"command": argv[n][0], "args": argv[n][1:]} for n in names}
        if agent.name == "claude":
            return json.dumps({"mcpServers": servers})
        return f'projects."{work}".trust_level = "trusted"\n' + "".join(
            f'mcp_servers."{name}".{key} = {json.dumps(value)}\n'
            for name, server in servers.items()
            for key, value in server.items()
        )

    users, projects = {
        "claude": (".claude.json", ".mcp.json"),
        "codex": (".codex/config.toml", ".codex/config.toml"),
        "opencode": (".config/opencode/opencode.json", "opencode.json"),
    }[agent.name]
    for file, names in [(home / users, ["mine.v2", "perch"]), (work / projects, ["ours"])]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(settings(*names))
    return [agent.perch.root / f"own-{name}.started" for name in argv]


def test_an_agent_calls_a_tool_through_the_router_and_has_no_server_of_its_own(agent):
    file = use_memory(agent.perch)
    file.write_text(json.dumps({"type": "entity", **entity("gearbox", "It needs oil.")}))
    started = configure_own_servers(agent)
    call = {
        "claude": {"tool": "mcp__perch__search_nodes"},
        "codex": {"tool": "search_nodes", "namespace": "mcp__perch_gateway"},
        "opencode": {"tool": "perch_search_nodes"},
    }[agent.name]
    agent.provider.play({**call, "input": {"query": "gearbox"}}, {"text": "Done."})
    # Codex's default model is told of no tool by its name.
    flags = ["--model", "gpt-5.2"] if agent.name == "codex" else []

    session = agent.run(*flags, "--knowledge", "team", "--path", "caveman", "Look it up.")

    assert outcome(session) == COMPLETED, agent.perch.cat(session["stderr"])
    assert route(session) == ("DIRECT", "KNOWLEDGE_SELECTED")
    first, last = agent.provider.requests()
    assert "search_nodes" in first["body"] and "own_tool" not in first["body"]
    assert carries(last, "It needs oil.")
    (made,) = session["knowledge_calls"]
    assert (made["tool"], made["write"]) == ("search_nodes", False)
    assert not any(marker.exists() for marker in started)

    # The same settings do start them in a session that selects nothing.
    agent.provider.play({"shell": " && ".join(f"({gate(m)})" for m in started)}, {"text": "Done."})
    assert outcome(agent.run(*flags, "Wait.")) == COMPLETED
    assert all(marker.exists() for marker in started)


@pytest.mark.parametrize("agent", ["codex"], indirect=True)
def test_codex_starts_although_it_ignores_the_servers_of_a_project_that_it_does_not_trust(agent):
    use_memory(agent.perch)
    config = agent.perch.work / ".codex/config.toml"
    config.parent.mkdir()
    servers = f'web.url = "{agent.provider.url}/own"\nlocal.command = "true"\n'
    config.write_text(f"[mcp_servers]\n{servers}")

    session = agent.run("--read-only", "--model", "gpt-5.2", "--knowledge", "team", "Look it up.")

    assert outcome(session) == COMPLETED, agent.perch.cat(session["stderr"])
    (request,) = agent.provider.requests()
    assert '"mcp__perch"' in request["body"]


class Forwarder(http.server.ThreadingHTTPServer):
    """Adds the session's token, which the conformance suite cannot send."""

    def __init__(self, client):
        super().__init__(("127.0.0.1", 0), ForwardingHandler)
        self.router = urlsplit(client.env["PERCH_MCP_URL"])
        self.token = client.env["PERCH_MCP_TOKEN"]
        self.netloc = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class ForwardingHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        own, router = self.server.netloc, self.server.router.netloc
        headers = {name: value.replace(own, router) for name, value in self.headers.items()}
        headers["authorization"] = f"Bearer {self.server.token}"
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        with contextlib.closing(http.client.HTTPConnection(router, timeout=DEADLINE)) as connection:
            connection.request(self.command, self.path, body, headers)
            response = connection.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            while piece := response.read1():
                self.wfile.write(piece)

    do_GET = do_DELETE = do_POST


def content(*blocks):
    return {"result": {"content": blocks}}


IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
RESOURCE = {"type": "resource", "resource": {"uri": "t://a", "mimeType": "text/plain", "text": "a"}}
# The tools that the suite calls by name.
SUITES_TOOLS = {
    "test_simple_text": text("Text."),
    "test_image_content": content(IMAGE),
    "test_audio_content": content({"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}),
    "test_embedded_resource": content(RESOURCE),
    "test_multiple_content_types": content({"type": "text", "text": "Text."}, IMAGE, RESOURCE),
    "test_error_handling": text("It failed.", isError=True),
    "json_schema_2020_12_tool": {
        **text("Unused."),
        "inputSchema": {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "$defs": {"address": {"type": "string"}},
            "properties": {"address": {"$ref": "#/$defs/address"}},
            "additionalProperties": False,
        },
    },
}
# The others need more than tools: resources, prompts, logging, progress or sampling.
SCENARIOS = [
    "server-initialize",
    "ping",
    "tools-list",
    "tools-call-simple-text",
    "tools-call-image",
    "tools-call-audio",
    "tools-call-embedded-resource",
    "tools-call-mixed-content",
    "tools-call-error",
    "json-schema-2020-12",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
]


def test_the_router_passes_the_conformance_scenarios_for_tools(perch):
    served = command(perch.root / "tools.json", SUITES_TOOLS)
    perch.configure({"knowledge.docs": {"kind": "context", "purpose": "docs", "command": served}})
    client = Client(perch, "--knowledge", "docs")
    results = perch.root / "results"

    with Forwarder(client) as forwarder:
        url = f"http://{forwarder.netloc}{forwarder.router.path}"
        suite = [program("conformance"), "server", "--suite", "all", "--url", url, "-o", results]
        subprocess.run(suite, env=perch.env, cwd=perch.work, timeout=DEADLINE, check=False)
        forwarder.shutdown()

    faults = {}
    for scenario in SCENARIOS:
        (file,) = results.glob(f"server-{scenario}-2*/checks.json")
        checks = json.loads(file.read_text())
        if {check["status"] for check in checks} - {"INFO"} != {"SUCCESS"}:
            faults[scenario] = [check.get("errorMessage") for check in checks]
    assert faults == {}
    client.finish()
