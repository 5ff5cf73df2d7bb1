"""What `perch run` and `perch mcp` do with Memory and Context, inside a session and outside."""

import shlex

import pytest
from canned_server import command, text
from harness import BIN, outcome, wait_until
from mcp_test import Mcp, field, put
from paths.proxied import COMPLETED, Client, route

MARKER = "marker-of-red"
WITHHELD = 'purpose "red"'


@pytest.fixture(autouse=True)
def sources(perch):
    for purpose in ("red", "blue"):
        tools = {f"recall_{purpose}": text(f"marker-of-{purpose}")}
        source = {"kind": "memory", "purpose": purpose, "reads": list(tools)}
        source["command"] = command(perch.root / f"{purpose}.json", tools)
        source["tenants"] = ["local", "other"]
        perch.configure({f"knowledge.{purpose}": source})


def selecting(*names):
    return [flag for name in names for flag in ("--knowledge", name)]


def call(client, tool):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}}
    headers = {"authorization": f"Bearer {client.env['PERCH_MCP_TOKEN']}"}
    return client.send(client.env["PERCH_MCP_URL"], message, headers).read().decode()


def inside(session_id):
    return {"PERCH_SESSION_ID": session_id}


def read_everything(mcp, session, is_error):
    """What each tool shows of a session whose key is `red`, and of its output."""
    ref = session["stdout"]["ref"]
    tools = ["get_session", "await_session"]
    return [
        *(mcp.tool(name, id=session["id"]) for name in tools),
        mcp.tool("get_session", key="red"),
        mcp.tool("list_sessions"),
        mcp.tool("read_artifact", is_error, ref=ref),
        mcp.tool("grep_artifact", is_error, ref=ref, pattern="marker"),
        mcp.tool("project_artifact", is_error, ref=ref),
    ]


@pytest.fixture
def red(perch):
    return perch.sh(f"echo {MARKER}", "--key", "red", *selecting("red"))


@pytest.mark.parametrize("names", [[], ["blue"]])
def test_a_session_reads_nothing_of_a_purpose_that_it_did_not_select(perch, red, names):
    caller = Client(perch, *selecting(*names))
    mcp = Mcp(perch, inside(caller.id))

    for shown in read_everything(mcp, red, is_error=True):
        assert MARKER not in shown and WITHHELD in shown
    assert mcp.tool("get_session", id=red["id"]).startswith("SUCCEEDED")
    assert mcp.tool("read_artifact", ref=put(perch, b"plain\n")) == "plain\n"


def test_its_own_purpose_is_open_to_a_session_and_all_are_to_a_caller_outside(perch, red):
    caller = Client(perch, *selecting("red", "blue"))

    for variables in (inside(caller.id), inside("0" * len(caller.id)), {}):
        for shown in read_everything(Mcp(perch, variables), red, is_error=False):
            assert MARKER in shown


def test_a_session_of_another_purpose_is_cancelled_without_being_shown(perch):
    running = perch.start(
        *selecting("red"), "--", "sh", "-c", f"echo {MARKER}; touch up; sleep 600"
    )
    wait_until((perch.work / "up").exists, "the command's start")

    shown = Mcp(perch, inside(Client(perch).id)).tool("cancel_session", id=running)

    assert MARKER not in shown and WITHHELD in shown
    assert MARKER in perch.wait(running)["projection"]["text"]


def test_content_of_two_purposes_needs_both(perch):
    both = Client(perch, *selecting("red", "blue"))
    assert "marker-of-blue" in call(both, "recall_blue")
    session = both.finish()
    mcp = Mcp(perch, inside(Client(perch, *selecting("blue")).id))

    assert WITHHELD in mcp.tool("read_artifact", True, ref=session["stdout"]["ref"])


def test_a_stored_result_is_read_only_with_its_purpose(perch):
    client = Client(perch, *selecting("red"))
    call(client, "recall_red")
    ref = client.finish()["knowledge_calls"][0]["result"]["ref"]

    for names, is_error in [(["red"], False), (["blue"], True)]:
        mcp = Mcp(perch, inside(Client(perch, *selecting(*names)).id))
        assert (MARKER in mcp.tool("read_artifact", is_error, ref=ref)) != is_error


def test_a_session_has_no_purpose_in_another_tenant(perch, red):
    caller = Client(perch, "--tenant", "other", *selecting("red"))

    shown = Mcp(perch, inside(caller.id)).tool("read_artifact", True, ref=red["stdout"]["ref"])

    assert WITHHELD in shown


def test_nothing_is_shown_if_the_calling_session_cannot_be_looked_up(perch, red):
    # Of 33 ids, two begin alike, and that letter is then an ambiguous prefix.
    first_letters = [red["id"][0]]
    while len(set(first_letters)) == len(first_letters):
        first_letters.append(perch.sh("true")["id"][0])

    for shown in read_everything(Mcp(perch, inside(first_letters[-1])), red, is_error=True):
        assert MARKER not in shown and "cannot look up the calling session" in shown


def test_start_session_selects_only_what_the_calling_session_has(perch):
    caller = Client(perch, *selecting("red"))
    mcp = Mcp(perch, inside(caller.id))

    child = perch.wait(mcp.start(command=["true"], knowledge=["red"]))
    refusal = mcp.tool("start_session", True, command=["true"], knowledge=["blue"])

    assert (child["purposes"], child["spec"]["parent_id"]) == (["red"], caller.id)
    assert '"blue"' in refusal


def test_run_inside_a_session_is_its_child_only_if_it_selects_knowledge(perch):
    run = f"{shlex.quote(str(BIN / 'perch'))} run"
    lines = ["--key plain", "--key same --knowledge red", "--knowledge blue"]

    parent = perch.sh("; ".join(f"{run} {flags} -- true" for flags in lines), *selecting("red"))

    assert perch.json("show", "--key", "plain")["spec"]["parent_id"] == ""
    assert perch.json("show", "--key", "same")["spec"]["parent_id"] == parent["id"]
    assert b'did not select the purpose "blue"' in perch.cat(parent["stderr"])
    foreign = perch.sh("true", *selecting("blue"), env=inside("0" * len(parent["id"])))
    assert (outcome(foreign), foreign["spec"]["parent_id"]) == (COMPLETED, "")


def test_an_empty_name_is_refused(perch):
    assert "--knowledge is empty" in perch.error("run", "--knowledge", "", "--", "true")


def test_an_argument_that_adds_a_server_launches_nothing(perch):
    flags = ["--agent", "claude", "--agent-arg=--mcp-config=more.json", *selecting("red")]

    session = perch.run(*flags, "Look it up.")

    assert "--mcp-config could add an MCP server" in session["exit_detail"]
    assert perch.launches() == []


def test_a_bypass_does_not_read_as_a_fallback(perch):
    flags = ["--key", "k", "--path", "caveman", "--no-fallback", *selecting("red")]

    result = perch.call("run", *flags, "--", "true")

    assert b"direct, bypassing caveman (knowledge selected)" in result.stdout
    assert b"warning" not in result.stderr
    assert route(perch.json("show", "--key", "k")) == ("DIRECT", "KNOWLEDGE_SELECTED")


def test_an_optional_source_that_is_down_is_one_warning(perch):
    perch.configure({"knowledge.blue": {"command": ["/bin/false"], "required": False}})

    result = perch.call("run", *selecting("red", "blue"), "--", "true")

    assert result.returncode == 0
    assert b"blue (memory, down)" in result.stdout
    (warning,) = [line for line in result.stderr.splitlines() if b"warning" in line]
    assert b"degraded: the source blue was down" in warning


def test_show_has_the_ref_of_each_call(perch):
    client = Client(perch, *selecting("red"))
    call(client, "recall_red")
    (made,) = client.finish()["knowledge_calls"]

    shown = perch.ok("show", client.id).decode()

    assert field(shown, "knowledge") == "red"
    assert "1 read, 0 writes" in shown
    assert f"recall_red at red: {made['result']['ref']}" in shown


def test_what_a_session_stores_has_its_purposes(perch):
    session = perch.sh(f"echo {MARKER} | {shlex.quote(str(BIN / 'perch'))} put", *selecting("red"))

    ref = perch.cat(session["stdout"]).decode().strip()

    caller = Client(perch, *selecting("blue"))
    assert WITHHELD in Mcp(perch, inside(caller.id)).tool("read_artifact", True, ref=ref)
