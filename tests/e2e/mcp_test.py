"""`perch mcp`, spoken to in raw JSON-RPC."""

import itertools
import json
import re
import select
import shlex
import subprocess

import pytest
from harness import BIN, DEADLINE, gate, outcome, script

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


def request(request_id, method, params=None):
    return json.dumps(
        {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params or {}}
    )


class Mcp:
    def __init__(self, perch, env=None):
        self.process = perch.popen("mcp", env=env, stdin=subprocess.PIPE, bufsize=0)
        self.ids = itertools.count(1)

    def write(self, line):
        with open(self.process.stdin.fileno(), "wb", closefd=False) as stdin:
            stdin.write((line if isinstance(line, bytes) else line.encode()) + b"\n")

    def read(self):
        assert select.select([self.process.stdout], [], [], DEADLINE)[0], "no reply"
        return json.loads(self.process.stdout.readline())

    def send(self, method, **params):
        request_id = next(self.ids)
        self.write(request(request_id, method, params))
        return request_id

    def ask(self, method, **params):
        request_id = self.send(method, **params)
        reply = self.read()
        assert reply["id"] == request_id
        return reply

    def tool(self, name, is_error=False, **arguments):
        result = self.ask("tools/call", name=name, arguments=arguments)["result"]
        assert result["isError"] == is_error, result
        return result["content"][0]["text"]

    def start(self, **arguments):
        return field(self.tool("start_session", **arguments), "session")

    def finish(self):
        """Ends the input, and returns the replies that were still to come."""
        out, err = self.process.communicate(timeout=DEADLINE)
        assert self.process.returncode == 0, err
        return [json.loads(line) for line in out.splitlines()]


def field(text, name):
    return re.search(rf"^{name} +(\S+)", text, re.MULTILINE)[1]


def put(perch, content, *flags):
    return perch.ok("put", *flags, stdin=content).decode().strip()


@pytest.fixture
def mcp(perch):
    return Mcp(perch)


def test_the_handshake_agrees_on_a_version(mcp):
    for wanted, agreed in [("2024-11-05", "2024-11-05"), ("1999-01-01", "2025-11-25")]:
        result = mcp.ask("initialize", protocolVersion=wanted, capabilities={})["result"]
        assert result["protocolVersion"] == agreed
        assert result["capabilities"] == {"tools": {}}
    mcp.write('{"jsonrpc": "2.0", "method": "notifications/initialized"}')

    assert mcp.ask("ping")["result"] == {}
    assert mcp.finish() == []


def test_a_stateless_request_needs_no_handshake_but_a_known_version(mcp):
    assert "2026-07-28" in mcp.ask("server/discover")["result"]["supportedVersions"]
    listed = mcp.ask("tools/list", _meta={VERSION_KEY: "2026-07-28"})["result"]
    error = mcp.ask("tools/list", _meta={VERSION_KEY: "2099-01-01"})["error"]

    assert (listed["resultType"], listed["cacheScope"]) == ("complete", "public")
    assert error["code"] == -32022
    assert "2026-07-28" in error["data"]["supported"]


def test_only_tools_that_change_nothing_claim_to_be_read_only(mcp):
    tools = {tool["name"]: tool for tool in mcp.ask("tools/list")["result"]["tools"]}

    writers = {name for name, tool in tools.items() if not tool["annotations"]["readOnlyHint"]}
    assert writers == {"start_session", "cancel_session"}
    assert tools["grep_artifact"]["inputSchema"]["required"] == ["ref", "pattern"]


def test_a_bad_message_gets_its_error_and_the_server_goes_on(mcp):
    deep = "[" * 200_000 + "]" * 200_000
    for line, code in [
        ("{not json", -32700),
        (b'"\xff"', -32700),
        (deep, -32600),
        (f'{{"jsonrpc": "2.0", "id": {deep}, "method": "ping"}}', -32600),
        ('{"id": 1, "method": "ping"}', -32600),
        (request(1, "ping", {"padding": "x" * (9 << 20)}), -32600),
        (request("a", "resources/list"), -32601),
        (request(1, "tools/call", {"name": "nothing"}), -32602),
        (request(1, "tools/call", {"name": "get_session", "arguments": [1]}), -32602),
    ]:
        mcp.write(line)
        assert mcp.read()["error"]["code"] == code, line[:80]
    mcp.write("\ufeff" + request("last", "ping") + "\r\n")

    assert mcp.finish() == [{"jsonrpc": "2.0", "id": "last", "result": {}}]


def test_a_wrong_argument_is_an_error_that_the_model_can_read(mcp):
    for name, arguments, cause in [
        ("start_session", {}, "prompt or command"),
        ("start_session", {"command": "ls"}, "array of strings"),
        ("start_session", {"command": []}, "empty"),
        ("start_session", {"prompt": "hi", "cwd": "missing"}, "cwd"),
        ("start_session", {"promt": "hi"}, "no argument"),
        ("await_session", {}, "needs id"),
        ("await_session", {"id": "a", "timeout_seconds": -1}, "whole number"),
        ("get_session", {"id": "zzzz"}, "zzzz"),
        ("read_artifact", {"ref": "r", "lines": "0"}, "counted from 1"),
    ]:
        assert cause in mcp.tool(name, is_error=True, **arguments)


def test_an_agent_is_launched_once_for_a_key_and_awaited(perch, mcp):
    task = {"agent": "codex", "prompt": script({"say": "all done"}), "key": "k", "verify": "true"}
    session = mcp.start(**task)

    result = mcp.tool("await_session", id=session)

    assert result.startswith("SUCCEEDED") and "all done" in result
    assert field(result, "check") == "passed;"
    assert mcp.start(**task) == session
    assert len(perch.launches()) == 1
    assert mcp.tool("get_session", key="k") == result
    assert session[:8] in mcp.tool("list_sessions", state="succeeded")


def test_a_wait_holds_up_nothing_and_ends_with_its_timeout_or_its_session(mcp):
    session = mcp.start(command=["sh", "-c", gate("never")])
    waiting = mcp.send(
        "tools/call", name="await_session", arguments={"id": session, "timeout_seconds": 3600}
    )

    assert "has not ended" in mcp.tool("await_session", id=session, timeout_seconds=1)
    cancelling = mcp.send("tools/call", name="cancel_session", arguments={"id": session})
    replies = {reply["id"]: reply["result"] for reply in (mcp.read(), mcp.read())}

    assert set(replies) == {waiting, cancelling}
    assert replies[waiting]["content"][0]["text"].startswith("CANCELLED")


def test_a_cancelled_wait_gets_no_reply_and_the_end_of_input_leaves_sessions_running(perch, mcp):
    session = mcp.start(command=["sh", "-c", gate("go")])
    wait = {"name": "await_session", "arguments": {"id": session, "timeout_seconds": 3600}}
    cancelled, open_ended = mcp.send("tools/call", **wait), mcp.send("tools/call", **wait)
    notice = {"method": "notifications/cancelled", "params": {"requestId": cancelled}}
    mcp.write(json.dumps({"jsonrpc": "2.0", **notice}))

    assert [reply["id"] for reply in mcp.finish()] == [open_ended]
    (perch.work / "go").touch()
    assert outcome(perch.wait(session))[0] == "SUCCEEDED"


def test_following_the_hints_reads_a_range_with_no_gap_or_repeat(perch, mcp):
    lines = [f"línea {number} " + "字" * (number % 400) + "\n" for number in range(1, 500)]
    ref = put(perch, "".join(lines).encode())

    text, where = "", {"lines": "90-420"}
    while where:
        page = mcp.tool("read_artifact", ref=ref, **where)
        assert len(page.encode()) < 8192 + 200
        hint = re.search(r'\[The artifact .* bytes="(.*)"\.\]\n$', page)
        text += page[: hint.start()] if hint else page
        where = hint and {"bytes": hint[1]}

    assert text == "".join(lines[89:420])


def test_a_search_is_bounded_and_says_where_to_go_on(perch, mcp):
    ref = put(perch, b"hit\nmiss\n" * 10_000)

    first = mcp.tool("grep_artifact", ref=ref, pattern="hit", max_matches=2)
    assert first == "1:hit\n3:hit\n[For more, call again with from_line=5.]\n"
    assert mcp.tool("grep_artifact", ref=ref, pattern="hit", from_line=19_998) == "19999:hit\n"
    assert len(mcp.tool("grep_artifact", ref=ref, pattern="^h", context=1, max_matches=500)) < 8400
    assert "No line" in mcp.tool("grep_artifact", ref=ref, pattern="absent")


def test_credentials_are_masked_in_every_result(mcp):
    session = mcp.start(command=["printf", rf"got {TOKEN} \033[31m\377\n"])
    result = mcp.tool("await_session", id=session)
    ref = field(result, "stdout")

    for text in (
        result,
        mcp.tool("list_sessions"),
        mcp.tool("read_artifact", ref=ref),
        mcp.tool("grep_artifact", ref=ref, pattern="got"),
        mcp.tool("project_artifact", ref=ref),
    ):
        assert "masked" in text and TOKEN[:12] not in text and "\x1b" not in text


def test_no_range_and_no_search_shows_part_of_a_private_key(perch, mcp):
    body = ["MIIq7Zr2Lm9Xw4Tb8Nc3Vd6Hs1Jk5Pf0Gy7Ua2E" * 2] * 9
    lines = ["-----BEGIN PRIVATE" + " KEY-----", *body, "-----END PRIVATE KEY-----"]
    ref = put(perch, "\n".join(lines).encode())

    assert mcp.tool("read_artifact", ref=ref, lines="4-5") == "[masked]\n[masked]\n"
    assert mcp.tool("read_artifact", ref=ref, bytes="200-220") == "[masked]"
    assert mcp.tool("grep_artifact", ref=ref, pattern="^MII", from_line=10) == "10:[masked]\n"


def test_what_a_result_shows_can_be_searched_for_and_has_whole_characters(perch, mcp):
    ref = put(perch, "日本\x1b[31merror\x1b[0m: limit\n".encode(), "--exact")

    assert mcp.tool("project_artifact", ref=ref) == "日本error: limit\n"
    assert mcp.tool("grep_artifact", ref=ref, pattern="error: limit") == "1:日本error: limit\n"
    assert mcp.tool("read_artifact", ref=ref, bytes="1-3") == "日本"


def test_a_projection_keeps_its_budget_and_says_if_its_query_was_not_used(perch, mcp):
    log = b"step went well\n" * 1000
    assert len(mcp.tool("project_artifact", ref=put(perch, log), budget=200).encode()) <= 200
    text = mcp.tool("project_artifact", ref=put(perch, log + b"\xff"), budget=400, query="step")
    assert "query was not used" in text and len(text.encode()) <= 400


def test_binary_content_is_named_by_ref(perch, mcp):
    ref = put(perch, b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)))

    for text in (
        mcp.tool("read_artifact", ref=ref),
        mcp.tool("grep_artifact", ref=ref, pattern="IHDR"),
        mcp.tool("project_artifact", ref=ref),
    ):
        assert ref in text and "image/png" in text and "IHDR" not in text


def test_a_result_stays_small_whatever_budget_its_session_had(perch, mcp):
    session = perch.sh("seq 100000", "--budget", "1MiB", "--quiet")

    result = mcp.tool("get_session", id=session["id"])

    assert len(result) < 18_000
    assert field(result, "stdout") == session["stdout"]["ref"]
    assert "read_artifact" in result


def test_a_session_started_inside_another_is_its_child(perch):
    line = request(1, "tools/call", {"name": "start_session", "arguments": {"command": ["true"]}})
    tenant = {"PERCH_TENANT": "ci"}

    parent = perch.sh(f"echo {shlex.quote(line)} | '{BIN}/perch' mcp", env=tenant)

    (child,) = perch.json("ls", "--parent", parent["id"], env=tenant)["sessions"]
    assert child["id"] in parent["projection"]["text"]
