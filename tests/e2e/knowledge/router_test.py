"""What the router does with a call."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import DEADLINE, is_running, kill_and_wait, outcome, to_toml, wait_until
from metrics_test import scrape
from paths.proxied import COMPLETED, gateway_of
from sources import STDIO_STORE, Router, text_of, tool


def outcomes(session):
    calls = session["knowledge_calls"]
    return [(call["source"], call["outcome"].removeprefix("CALL_OUTCOME_")) for call in calls]


def faults(session):
    kinds = [call.get("fault", {}).get("kind", "") for call in session["knowledge_calls"]]
    return [kind.removeprefix("SOURCE_FAULT_KIND_") for kind in kinds]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_result_passes_and_is_stored_byte_for_byte(perch, source, streamed):
    result = b'{ "content":[{"type":"text","text":"\\u00e9 \xc3\xa9"}], "novel":1.50 }'

    def answer(handler, message):
        body = b'{"result":%s,"id":%d}' % (result, message["id"])
        noise = b'data:\n\ndata: {"method":"notifications/message"}\n\n'
        noise += b'data: {"id":"p","method":"ping"}\n\n'
        if streamed:
            return handler.send(200, noise + b"data: %s\r\n\r\n" % body, "text/event-stream")
        return handler.send(200, body)

    server = source("docs", kind="context")
    server.on_call = answer
    source("unselected")
    router = Router(perch, "docs")

    assert router.tools() == ["remember", "search"]
    assert (
        result
        in router.post({"id": 1, "method": "tools/call", "params": {"name": "search"}}).read()
    )
    assert router.call("unselected__search")["error"]["code"] == -32602

    (call,) = router.finish()["knowledge_calls"]
    assert perch.cat(call["result"]) == result
    (artifact,) = (a for a in perch.json("refs")["artifacts"] if a["content"] == call["result"])
    assert (artifact["kind"], artifact["purposes"]) == ("CONTENT_KIND_CONTEXT", ["team"])
    projected = perch.json("project", "--ref", call["result"]["ref"], "--budget", "20")
    assert projected["projection"]["fidelity"] == "FIDELITY_EXACT_REQUIRED"
    assert ({"jsonrpc": "2.0", "id": "p", "result": {}} in server.messages(None)) == streamed
    assert len(server.messages("DELETE")) == 1


def test_the_capability_is_the_sessions_alone_and_dies_with_it(perch, source):
    source("team")
    ours, theirs = Router(perch, "team"), Router(perch, "team")
    ping = {"id": 1, "method": "ping"}

    assert ours.post(ping).status == 200
    assert ours.post(ping, authorization=f"Bearer {theirs.env['PERCH_MCP_TOKEN']}").status == 403
    assert ours.post(ping, origin="https://example.com").status == 403
    assert ours.post(ping, **{"mcp-protocol-version": "1999"}).status == 400
    ours.finish()
    with pytest.raises(ConnectionError):
        ours.post(ping)


def test_a_federated_read_names_each_parts_source_and_shows_a_failure(perch, source):
    first, _, third = source("a"), source("b", purpose="other"), source("c")
    router = Router(perch, "a", "b", "c")
    third.close()

    response = router.call("search", q=1)

    assert text_of(response).splitlines()[:4] == [
        "[source a, purpose team]",
        'a has {"q": 1}',
        "[source b, purpose other]",
        'b has {"q": 1}',
    ]
    assert "[source c, purpose team, FAILED] c: cannot connect" in text_of(response)
    assert not response["result"]["isError"]
    assert text_of(router.call("a__search")) == "a has {}"
    assert len(first.calls()) == 2
    assert router.finish()["degraded"]


def test_a_write_that_two_sources_could_take_is_refused_whatever_it_claims(perch, source):
    first, second = source("a"), source("b")
    router = Router(perch, "a", "b")

    assert "remember" not in router.tools()
    assert "Call a__remember or b__remember" in text_of(router.call("remember"))
    assert first.calls() == second.calls() == []
    router.call("b__remember", fact=1)
    assert (first.calls(), second.calls()) == ([], [{"name": "remember", "arguments": {"fact": 1}}])


def test_a_source_that_is_down_does_not_make_a_write_unambiguous(perch, source):
    up = source("up")
    source("down", required=False).close()
    router = Router(perch, "up", "down")

    assert router.tools() == ["up__remember", "search"]
    assert router.call("remember")["result"]["isError"]
    assert up.calls() == []
    assert "[source down, purpose team, FAILED]" in text_of(router.call("search"))


def test_a_tool_cannot_take_another_sources_name(perch, source):
    first, second = source("a"), source("b")
    second.tools = [tool("a__remember")]
    router = Router(perch, "a", "b")

    router.call("a__remember")

    assert (len(first.calls()), second.calls()) == (1, [])
    assert router.tools() == ["b__a__remember", "remember", "search"]


def test_a_group_fails_reads_over_by_priority_and_never_a_write(perch, source):
    spare, main = source("spare", group="g", priority=2), source("zmain", group="g", priority=1)
    router = Router(perch, "g")
    assert text_of(router.call("search")) == "zmain has {}"

    error = b'{"id": %d, "error": {"code": -32603, "message": "no database"}}'
    main.on_call = lambda handler, message: handler.send(200, error % message["id"])
    assert text_of(router.call("search")) == "spare has {}"
    main.close()

    assert text_of(router.call("search")) == "spare has {}"
    assert text_of(router.call("remember")).startswith("Nothing was done: zmain")
    assert [call["name"] for call in spare.calls()] == ["search", "search"]
    assert outcome(perch.sh("true", "--knowledge", "g")) == COMPLETED


@pytest.mark.parametrize(
    ("priority", "selected"), [(1, "g"), (2, "b")], ids=["tie", "not selected"]
)
def test_a_group_without_its_one_primary_takes_no_write(perch, source, priority, selected):
    first, second = source("a", group="g", priority=1), source("b", group="g", priority=priority)

    assert "ambiguous" in text_of(Router(perch, selected).call("remember"))
    assert first.calls() == second.calls() == []


@pytest.mark.parametrize("fault", ["drops", "errs", "hangs", "floods"])
def test_a_write_that_may_have_been_done_is_sent_once_and_said_to_be_unknown(perch, source, fault):
    server = source("team", group="g", timeout="2s" if fault == "hangs" else "1h", max_result=4096)
    spare = source("spare", group="g", priority=1)
    router = Router(perch, "g")
    server.on_call = {
        "drops": lambda handler, message: None,
        "errs": lambda handler, message: handler.send(503),
        "hangs": server.hang,
        "floods": lambda handler, message: handler.answer(message, {"x": "y" * 9999}),
    }[fault]

    response = router.call("remember")

    assert response["result"]["isError"] and "is unknown" in text_of(response)
    assert (len(server.calls()), spare.calls()) == (1, [])
    session = router.finish()
    assert outcomes(session) == [("team", "UNKNOWN")]
    kinds = {
        "drops": "UNREACHABLE",
        "errs": "BAD_ANSWER",
        "hangs": "TIMEOUT",
        "floods": "TOO_LARGE",
    }
    assert faults(session) == [kinds[fault]]
    assert {"start_time", "duration"} <= set(session["knowledge_calls"][0])


@pytest.mark.parametrize("resumable", [True, False])
def test_a_stream_that_ends_early_is_resumed_and_its_write_not_repeated(perch, source, resumable):
    server = source("team")
    router = Router(perch, "team")
    stream = "text/event-stream"
    server.on_call = lambda handler, _: handler.send(200, b"id: e1\nretry: 1\ndata:\n\n", stream)

    def go_on(handler):
        if handler.headers["last-event-id"] == "e1":
            return handler.send(200, b"id: e2\ndata:\n\nid: half", stream)
        (call,) = server.messages("tools/call")
        answer = {
            "id": call["id"],
            "result": {"content": [{"text": handler.headers["last-event-id"]}]},
        }
        return handler.send(200, b"data: %s\n\n" % json.dumps(answer).encode(), stream)

    if resumable:
        server.on_get = go_on

    text = text_of(router.call("remember"))

    assert text == "e2" if resumable else "is unknown" in text
    assert len(server.calls()) == 1


def test_the_read_after_a_write_in_doubt_goes_to_the_primary(perch, source):
    main, _ = source("main", group="g"), source("spare", group="g", priority=1)
    router = Router(perch, "g")
    main.on_call = lambda handler, message: None
    assert text_of(router.call("search")) == "spare has {}"
    assert "is unknown" in text_of(router.call("remember"))
    main.on_call = None

    assert text_of(router.call("search")) == "main has {}"


def test_a_member_that_hangs_is_asked_last_for_a_while(perch, source):
    main = source("main", group="g", timeout="2s")
    spare = source("spare", group="g", priority=1)
    router = Router(perch, "g")
    main.on_call = main.hang

    assert [text_of(router.call("search")) for _ in range(3)] == ["spare has {}"] * 3
    assert len(main.calls()) == 1
    main.on_call = None
    spare.close()
    assert text_of(router.call("search")) == "main has {}"


@pytest.mark.parametrize(("code", "degraded"), [(-32603, True), (-32602, False)])
def test_an_error_of_the_sources_own_passes_and_degrades_the_session(perch, source, code, degraded):
    body = b'{"id": %%d, "error": {"code": %d, "message": "no"}}' % code
    source("team").on_call = lambda handler, message: handler.send(200, body % message["id"])
    router = Router(perch, "team")

    assert router.call("search")["error"]["code"] == code
    assert router.finish()["degraded"] == degraded


def test_a_write_that_meets_a_404_is_not_sent_again(perch, source):
    server = source("team")
    server.on_call = lambda handler, message: handler.send(404)

    assert text_of(Router(perch, "team").call("remember")).startswith("Nothing was done")
    assert len(server.calls()) == 1


def test_a_write_leaves_a_trace_even_if_its_gateway_is_killed(perch, source):
    server = source("team", timeout="1h")
    server.on_call = server.hang
    router = Router(perch, "team")
    with ThreadPoolExecutor() as pool:
        pool.submit(router.call, "remember")
        wait_until(server.calls, "the write")

        kill_and_wait(gateway_of(router.id))

    assert outcomes(perch.wait(router.id)) == [("team", "UNKNOWN")]


def test_the_daemons_token_is_used_but_not_through_a_proxy_of_the_requests_choosing(perch, source):
    server = source("team")
    daemon = perch.popen("serve")
    wait_until((perch.home / "perch.sock").exists, "the daemon")
    del perch.env["TEAM_TOKEN"]

    chosen = perch.sh("true", "--knowledge", "team", env={"HTTPS_PROXY": "http://127.0.0.1:9"})
    assert (outcome(chosen)[1], server.received) == ("SOURCE_UNAVAILABLE", [])
    assert outcome(perch.sh("true", "--knowledge", "team")) == COMPLETED
    assert server.received[0][0]["authorization"] == "Bearer token-of-team"
    perch.ok("stop")
    daemon.communicate()


def test_a_token_follows_no_redirect(perch, source):
    server, elsewhere = source("team"), source("elsewhere")
    server.on_call = lambda handler, message: handler.send(307, location=elsewhere.url)

    assert "follows no redirect" in text_of(Router(perch, "team").call("search"))
    assert elsewhere.received == []


def test_an_expired_session_is_opened_again(perch, source):
    server = source("team")
    router = Router(perch, "team")
    server.session = "second"

    assert text_of(router.call("remember")) == "team has {}"
    assert (len(server.messages("initialize")), len(server.calls())) == (2, 1)
    assert server.received[-1][0]["mcp-protocol-version"] == "2025-06-18"


def test_a_cancellation_reaches_the_source_and_the_call_gets_no_response(perch, source):
    server = source("team", timeout="1h")
    server.on_call = server.hang
    router = Router(perch, "team")
    call = {"id": "c", "method": "tools/call", "params": {"name": "search"}}
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(lambda: router.post(call).read())
        (sent,) = wait_until(lambda: server.messages("tools/call"), "the call")

        router.post({"method": "notifications/cancelled", "params": {"requestId": "c"}})

        assert pending.result() == b""
    (notice,) = server.messages("notifications/cancelled")
    assert notice["params"]["requestId"] == sent["id"]
    session = router.finish()
    assert (faults(session), session["degraded"]) == (["CANCELLED"], False)


@pytest.fixture
def store(perch):
    """Returns the starts of the server so far."""
    table = {"kind": "memory", "purpose": "team", "command": STDIO_STORE, "reads": ["list"]}
    perch.configure(
        {
            "knowledge.store": {**table, "idle_timeout": "1s", "token_env": "STORE_TOKEN"},
            "knowledge.store.env": {"STORE": str(perch.root / "store.json")},
        }
    )
    perch.env.update(STORE_TOKEN="token-of-store", ANTHROPIC_API_KEY="made-up")
    return lambda: [json.loads(line) for line in (perch.root / "store.starts").open()]


def test_sessions_share_one_server_which_takes_a_write_at_a_time_and_exits_when_unused(
    perch, store
):
    routers = [Router(perch, "store"), Router(perch, "store")]
    perch.kill_daemon()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda item: routers[item % 2].call("add", item=item), range(40)))

    routers[0].finish()
    assert sorted(json.loads(text_of(routers[1].call("list")))) == list(range(40))
    other = perch.sh("true", "--knowledge", "store", env={"STORE_TOKEN": "another"})
    assert "running with another token" in other["exit_detail"]
    (start,) = store()
    assert start["environment"]["STORE_TOKEN"] == "token-of-store"
    assert "ANTHROPIC_API_KEY" not in start["environment"]
    assert routers[1].finish()["knowledge_call_count"] == "21"
    wait_until(lambda: not is_running(start["pid"]), "the server's exit")
    assert len(json.loads(text_of(Router(perch, "store").call("list")))) == 40


def test_a_server_that_dies_after_a_write_is_started_again_without_that_write(perch, store):
    router = Router(perch, "store")

    assert "is unknown" in text_of(router.call("add", item="poison"))
    assert text_of(router.call("list")) == '["poison"]'
    kill_and_wait(store()[1]["pid"])
    wait_until(lambda: text_of(router.call("list")) == '["poison"]', "a third server")


def received(perch, method):
    lines = (perch.root / "store.received").read_text().splitlines(keepends=True)
    messages = [json.loads(line) for line in lines if line.endswith("\n")]
    return [message for message in messages if message["method"] == method]


def test_a_server_outlives_a_slow_read_and_a_large_one_but_not_a_slow_write(perch, store):
    perch.configure({"knowledge.store": {"timeout": "3s", "max_result": 4096}})
    router = Router(perch, "store")

    assert "did not answer within 3s" in text_of(router.call("list", hang=True))
    assert "over the max_result" in text_of(router.call("list", pad=100_000))
    assert len(store()) == 1
    assert "is unknown" in text_of(router.call("add", item=1, hang=True))
    assert (text_of(router.call("list")), len(store())) == ("[1]", 2)
    assert faults(router.finish()) == ["TIMEOUT", "TOO_LARGE", "TIMEOUT", ""]


def test_a_cancelled_read_is_cancelled_at_the_server(perch, store):
    perch.configure({"knowledge.store": {"timeout": "1h"}})
    router = Router(perch, "store")
    params = {"name": "list", "arguments": {"hang": True}}
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(router.post, {"id": 7, "method": "tools/call", "params": params})
        (sent,) = wait_until(lambda: received(perch, "tools/call"), "the call")

        router.post({"method": "notifications/cancelled", "params": {"requestId": 7}})

        assert pending.result().read() == b""
    (notice,) = wait_until(lambda: received(perch, "notifications/cancelled"), "the notice")
    assert notice["params"]["requestId"] == sent["id"]
    assert (text_of(router.call("list")), len(store())) == ("[]", 1)


def test_a_server_that_cannot_start_blocks_with_the_cause(perch):
    for command, cause in (("no-such-server", "is not on PATH"), ("false", "did not start")):
        table = {"kind": "memory", "purpose": "p", "command": [command]}
        (perch.home / "config.toml").write_text(to_toml({"knowledge.s": table}))

        assert cause in perch.sh("true", "--knowledge", "s")["exit_detail"]
        perch.ok("stop")


ASK = """
import json, os, sys, urllib.request as u
params = {"name": "remember", "arguments": {"m": sys.argv[1]}}
call = {"id": 1, "method": "tools/call", "params": params}
headers = {"authorization": "Bearer " + os.environ["PERCH_MCP_TOKEN"]}
print(u.urlopen(u.Request(os.environ["PERCH_MCP_URL"], json.dumps(call).encode(), headers)).read())
print(dict(os.environ))
"""


def test_nothing_crosses_between_fifty_concurrent_sessions_of_two_purposes(perch, source):
    servers = {name: source(name, purpose=name, timeout="1h") for name in ("amber", "cobalt")}
    perch.configure({"queue": {"max_running": 50}})
    all_have_called = threading.Barrier(50)

    def answer(handler, message):
        all_have_called.wait(DEADLINE)
        handler.answer(message, {"content": [], "echo": message["params"]["arguments"]})

    for server in servers.values():
        server.on_call = answer
    perch.ok("queue", "pause")
    ids = {
        (name, n): perch.start(
            "--knowledge", name, "--", sys.executable, "-c", ASK, f"marker-{name}-{n}."
        )
        for n in range(25)
        for name in servers
    }

    perch.ok("queue", "resume")

    for (name, n), session_id in ids.items():
        session = perch.wait(session_id)
        seen = (
            perch.cat(session["stdout"]) + perch.cat(session["knowledge_calls"][0]["result"])
        ).decode()
        assert seen.count("marker-") == seen.count(f"marker-{name}-{n}.") == 2
        assert "token-of" not in seen
    for name, server in servers.items():
        assert {headers["authorization"] for headers, _ in server.received} == {
            f"Bearer token-of-{name}"
        }
        assert sorted(call["arguments"]["m"] for call in server.calls()) == sorted(
            f"marker-{name}-{n}." for n in range(25)
        )
    metrics = scrape(perch)
    assert metrics.total("bypasses_total", reason="knowledge_selected") == 50
    assert not any(word in metrics.text for word in ("marker-", "token-of", *servers))
    assert "marker-" not in (perch.home / "daemon.log").read_text()
    assert subprocess.run(["grep", "-rq", "token-of", perch.home]).returncode == 1
