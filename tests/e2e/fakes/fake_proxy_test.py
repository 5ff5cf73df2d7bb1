import hashlib
import http.client
import json
import socket
import subprocess

import pytest
from drivers import KEY, event_data, json_lines, messages
from harness import BIN, DEADLINE, wait_until

PROXY = BIN / "perch-fake-proxy"
LONG = "".join(f"{n}\n" for n in range(1, 401))
HASH = hashlib.sha256(LONG.encode()).hexdigest()
TRACE = {"traceparent": "00-11111111111111111111111111111111-2222222222222222-01"}

both_proxies = pytest.mark.parametrize("kind", ["caveman", "headroom"])
every_api = pytest.mark.parametrize("wire", ["claude", "codex", "opencode/other"])


def request(*results, **fields):
    """A Messages request with these tool results. One that starts with "!" has failed."""
    turns = [{"role": "user", "content": "Fix the build."}]
    for text in results:
        block = {"type": "tool_result", "content": text, "is_error": text.startswith("!")}
        turns.append({"role": "user", "content": [block]})
    return {"tools": [{"name": "Bash"}], "messages": turns, "stream": True, **fields}


def results_of(body):
    return [block["content"] for turn in body["messages"][1:] for block in turn["content"]]


def faults(*names):
    return [word for name in names for word in ("--fault", name)]


def call_mcp(home, *calls):
    lines = [json.dumps({"id": 1, "method": method, "params": params}) for method, params in calls]
    output = subprocess.check_output(
        [PROXY], input="\n".join(lines), text=True, env={"CAVEMAN_HOME": home}, timeout=DEADLINE
    )
    return [line["result"] for line in json_lines(output)]


@pytest.fixture
def relay(fake_proxy, fake_provider):
    """Starts a proxy, and returns a function that tells what the provider gets of a request."""

    def start(*switches, kind="caveman", **variables):
        fake_provider.start([{"text": "ok"}], "--key", KEY)
        fake_proxy.start(kind, fake_provider.url, *switches, **variables)

        def send(body, headers=None):
            fake_proxy.post("/v1/messages", body, {"x-api-key": KEY, **(headers or {})}).read()
            entry = fake_provider.requests()[-1]
            return entry | {"json": json.loads(entry["body"])}

        return send

    return start


def test_each_program_tells_its_version():
    def version(*arguments):
        return subprocess.check_output([PROXY, *arguments], env={}, text=True)

    assert json.loads(version("version", "--json"))["schema"] == "caveman.proxy.run.v1"
    assert json.loads(version("--mcp", "version", "--json"))["capabilities"] == ["mcp_recovery"]
    assert version("--fault", "silent", "--version").startswith("headroom, version ")


def test_an_unknown_fault_is_named():
    result = subprocess.run([PROXY, "--fault", "lazy", "serve"], capture_output=True, text=True)
    assert result.returncode == 2
    assert "lazy" in result.stderr


@pytest.mark.parametrize("fault", ["retry", "wrong-identity", "wrong-mode"])
def test_caveman_shows_its_identity_and_mode(relay, fake_proxy, fault):
    relay(*faults(fault))
    service = json.load(fake_proxy.get("/health/ready"))["service"]
    file = fake_proxy.home / f"run/{fake_proxy.port}.json"
    state = json.loads(file.read_text())
    assert (service == "caveman-proxy") == (fault != "wrong-identity")
    assert state["mode"] == ("record" if fault == "wrong-mode" else "compress")
    assert (state["pid"], state["recovery_via_mcp"]) == (fake_proxy.process.pid, True)
    fake_proxy.process.terminate()
    assert (fake_proxy.process.wait(DEADLINE), file.exists()) == (0, False)


@pytest.mark.parametrize("fault", ["retry", "wrong-identity", "wrong-mode"])
def test_headroom_shows_its_identity_and_mode(relay, fake_proxy, fault):
    relay(*faults(fault), kind="headroom")
    for path in ("/livez", "/readyz", "/health"):
        health = json.load(fake_proxy.get(path))
        assert (health["service"] == "headroom-proxy") == (fault != "wrong-identity")
    config = health["config"]
    assert (config["pid"], config["mode"]) == (fake_proxy.process.pid, "token")
    assert config["optimize"] == (fault != "wrong-mode")


def test_a_start_and_each_request_are_recorded(relay, fake_proxy):
    relay()(request(LONG))
    (start,), (received,) = fake_proxy.recorded("start"), fake_proxy.recorded("request")
    assert (start["role"], start["home_mode"], start["argv"][-1]) == ("caveman", "0700", "serve")
    assert (start["config"]["mode"], start["environment"]["CAVEMAN_RECOVERY"]) == (
        "compress",
        "mcp",
    )
    assert (received["target"], received["headers"]["x-api-key"]) == ("/v1/messages", KEY)
    assert received["body"] == json.dumps(request(LONG))


@both_proxies
@every_api
def test_long_results_shrink_the_same_way_on_each_turn(
    fake_agent, fake_proxy, fake_provider, kind, wire
):
    fake_provider.start([{"shell": "seq 400"}, {"shell": "true"}, {"text": "ok"}], "--key", KEY)
    fake_proxy.start(kind, fake_provider.url)
    code, _ = fake_agent.converse(wire, fake_proxy.url + ("/w/any" if kind == "caveman" else ""))
    marker = "<<ccr:ccr_" if kind == "caveman" else "Retrieve more: hash="
    second, third = (
        [text for text in entry["body"].split('"') if marker in text]
        for entry in fake_provider.requests()[1:]
    )
    assert code == 0
    assert len(second) == 1 and second == third
    assert "\\n200\\n" not in second[0]


def test_caveman_mcp_returns_what_the_proxy_removed(relay, fake_proxy):
    short, shortened = results_of(relay()(request("x" * 511, LONG))["json"])
    assert short == "x" * 511
    assert shortened.endswith(f"\n<<ccr:ccr_{HASH[:32]}>>")
    tools, found, missing = call_mcp(
        fake_proxy.home,
        ("tools/list", {}),
        *[
            ("tools/call", {"name": "caveman_retrieve", "arguments": {"recovery_handle": handle}})
            for handle in (f"ccr_{HASH[:32]}", "ccr_00")
        ],
    )
    assert len(tools["tools"]) == 5
    assert (found["content"][0]["text"], missing["isError"]) == (LONG, True)


def test_headroom_returns_what_it_removed(relay, fake_proxy):
    relay(kind="headroom")(request(LONG))
    found = json.load(fake_proxy.post("/v1/retrieve", {"hash": HASH[:24]}))
    assert found["original_content"] == LONG
    assert fake_proxy.post("/v1/retrieve", {"hash": "00"}).status == 404


def test_caveman_without_recovery_compresses_no_stream(relay):
    send = relay(CAVEMAN_RECOVERY="")
    assert results_of(send(request(LONG))["json"]) == [LONG]
    assert results_of(send(request(LONG, stream=False))["json"]) != [LONG]


@pytest.mark.parametrize(
    ("kind", "switch", "fault", "passed"),
    [
        ("caveman", "", "retry", set()),
        ("caveman", "true", "retry", {"traceparent"}),
        ("headroom", "", "retry", {"traceparent", "x-app"}),
        ("headroom", "", "drop-trace", {"x-app"}),
    ],
)
def test_headers_pass_as_in_the_real_proxy(relay, kind, switch, fault, passed):
    send = relay(*faults(fault), kind=kind, CAVE_PROPAGATE_TRACE_HEADERS_UPSTREAM=switch)
    headers = TRACE | {"x-app": "cli"}
    assert set(send(request(), headers)["headers"]) & set(headers) == passed


def test_caveman_refuses_an_unlisted_upstream_and_other_routes(relay, fake_proxy, fake_provider):
    relay(CAVE_SSRF_ALLOWLIST="")
    assert fake_proxy.post("/v1/messages", request()).status == 502
    assert fake_proxy.get("/v1/models").status == 404
    assert not fake_provider.requests()


def test_a_chatgpt_login_goes_to_its_own_upstream(fake_proxy, fake_provider):
    fake_provider.start([{"text": "ok"}])
    fake_proxy.start("caveman", fake_provider.url, "--chatgpt-url", f"{fake_provider.url}/codex")
    assert fake_proxy.post("/chatgpt/responses", {"input": []}).status == 200
    assert fake_provider.requests()[0]["path"] == "/codex/responses"


def test_an_event_is_relayed_before_the_next_and_a_broken_stream_stays_broken(fake_proxy, cleanup):
    server = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    server.settimeout(DEADLINE)
    fake_proxy.start("headroom", f"http://127.0.0.1:{server.getsockname()[1]}")
    client = http.client.HTTPConnection(fake_proxy.address, timeout=DEADLINE)
    cleanup.callback(client.close)
    client.request("POST", "/v1/messages", json.dumps(request()))
    with server.accept()[0] as upstream:
        upstream.sendall(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n6\r\ndata:\n\r\n")
        response = client.getresponse()
        assert response.read(6) == b"data:\n"
    with pytest.raises(http.client.IncompleteRead):
        response.read()


def test_a_proxy_can_fail_to_start(fake_proxy, fake_provider):
    fake_provider.start([{"text": "ok"}])
    fake_proxy.launch("caveman", fake_provider.url, *faults("exit-at-start"))
    assert fake_proxy.process.wait(DEADLINE) == 1
    fake_proxy.launch("headroom", fake_provider.url, *faults("slow-start"))
    wait_until(lambda: len(fake_proxy.recorded("start")) == 2)
    assert not fake_proxy.listens()
    assert fake_proxy.process.poll() is None


def test_a_proxy_can_die_mid_stream(relay, fake_proxy):
    send = relay(*faults("die-mid-stream"), "--at", "2")
    send(request())
    with pytest.raises(http.client.IncompleteRead, match="[1-9][0-9]* bytes read"):
        send(request())
    assert fake_proxy.process.wait(DEADLINE) == 1


def test_a_proxy_can_exit_after_answering(relay, fake_proxy):
    send = relay(*faults("exit-when-idle"), "--at", "2")
    assert [send(request())["status"] for _ in range(2)] == [200, 200]
    assert fake_proxy.process.wait(DEADLINE) == 0


def test_a_silent_proxy_is_healthy_and_forwards_nothing(relay, fake_proxy, fake_provider, cleanup):
    relay(*faults("silent"))
    client = http.client.HTTPConnection(fake_proxy.address)
    cleanup.callback(client.close)
    client.request("POST", "/v1/messages", json.dumps(request()))
    wait_until(lambda: fake_proxy.recorded("request"))
    assert fake_proxy.get("/health/ready").status == 200
    assert not fake_provider.requests()


@pytest.mark.parametrize(("fault", "has_key"), [("swap-key", True), ("drop-key", False)])
def test_a_key_fault_starts_at_the_given_request(relay, fault, has_key):
    send = relay(*faults(fault), "--at", "2")
    first, second = send(request()), send(request())
    assert (first["right_key"], second["right_key"]) == (True, False)
    assert ("x-api-key" in second["headers"]) == has_key


@pytest.mark.parametrize(
    ("fault", "prompt", "results"),
    [
        ("flip-byte", "Fix the cuild.", ["!bad", "good"]),
        ("flip-failed-result", "Fix the build.", ["!b`d", "good"]),
        ("drop-result", "Fix the build.", ["!bad"]),
    ],
)
def test_a_content_fault_changes_one_thing(relay, fault, prompt, results):
    body = relay(*faults(fault))(request("!bad", "good"))["json"]
    assert (body["messages"][0]["content"], results_of(body)) == (prompt, results)


def test_rewritten_history_differs_on_each_turn(relay):
    send = relay(*faults("rewrite-history"))
    first, second = (results_of(send(request("!bad", "old", "new"))["json"]) for _ in range(2))
    assert first[1] != second[1]
    assert first[::2] == second[::2] == ["!bad", "new"]


@pytest.mark.parametrize(
    ("fault", "same_bytes"), [("no-compression", False), ("pass-through", True)]
)
def test_headroom_reserialises_unless_it_passes_through(relay, fault, same_bytes):
    entry = relay(*faults(fault), kind="headroom")(request(LONG))
    assert entry["json"] == request(LONG)
    assert (entry["body"] == json.dumps(request(LONG))) == same_bytes


@every_api
@pytest.mark.parametrize(
    ("fault", "said", "upstream_calls"),
    [
        ("alter-text", ["one (altered)"], 1),
        ("empty-response", [], 1),
        ("invent-response", ["Invented by the proxy."], 0),
        ("retry", ["two"], 2),
        ("reframe", ["one"], 1),
    ],
)
def test_a_reply_fault_reaches_the_agent_as_a_valid_stream(
    fake_agent, fake_proxy, fake_provider, wire, fault, said, upstream_calls
):
    fake_provider.start([{"text": "one"}, {"text": "two"}])
    fake_proxy.start("headroom", fake_provider.url, *faults(fault))
    code, events = fake_agent.converse(wire, fake_proxy.url)
    assert (code, messages(wire.partition("/")[0], events)) == (0, said)
    assert [b["stream"] for b in fake_provider.bodies()] == [fault != "reframe"] * upstream_calls


@pytest.mark.parametrize(
    ("fault", "arguments"),
    [("alter-arguments", '{"command":"ls # altered"}'), ("reframe", '{\n "command": "ls"\n}')],
)
def test_tool_arguments_can_change_in_meaning_or_in_form(
    fake_proxy, fake_provider, fault, arguments
):
    fake_provider.start([{"shell": "ls"}])
    fake_proxy.start("caveman", fake_provider.url, *faults(fault))
    events = event_data(fake_proxy.post("/v1/messages", request()).read())
    assert events[2]["delta"]["partial_json"] == arguments


@every_api
def test_a_retrieval_round_stays_hidden_from_the_agent(fake_agent, fake_proxy, fake_provider, wire):
    retrieve = {"tool": "headroom_retrieve", "input": {"hash": "00"}}
    fake_provider.start([retrieve, {"text": "ok"}])
    fake_proxy.start("headroom", fake_provider.url, *faults("retrieval-round"))
    code, events = fake_agent.converse(wire, fake_proxy.url)
    first, second = fake_provider.requests()
    assert (code, len(fake_proxy.recorded("request"))) == (0, 1)
    assert "headroom_retrieve" in first["body"]
    assert "No such original." in second["body"]
    assert "headroom_retrieve" not in json.dumps(events)


def test_a_retrieval_round_gives_the_model_the_original(fake_proxy, fake_provider):
    retrieve = {"tool": "caveman_retrieve", "input": {"recovery_handle": f"ccr_{HASH[:32]}"}}
    fake_provider.start([retrieve, {"text": "ok"}])
    fake_proxy.start("caveman", fake_provider.url, *faults("retrieval-round"))
    answer = json.load(fake_proxy.post("/v1/messages", request(LONG, stream=False)))
    assert answer["content"][0]["text"] == "ok"
    assert fake_provider.bodies()[1]["messages"][-1]["content"][0]["content"] == LONG
