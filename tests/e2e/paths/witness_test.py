"""What a proxy may and may not do to requests and replies."""

import http.client
import json

import pytest
from harness import outcome, tokens
from proxied import COMPLETED, KEY, LONG_OUTPUT, LONG_TEXT, TASK, conversation, effect

# One for each API.
APIS = {
    "messages": ["--agent", "claude"],
    "responses": ["--agent", "codex"],
    "chat": ["--agent", "opencode", "--model", "local/small"],
}


@pytest.fixture(params=APIS)
def agent(request, rig):
    options = {"baseURL": rig.provider.url + "/v1", "apiKey": KEY}
    local = {"npm": "@ai-sdk/openai-compatible", "options": options}
    rig.perch.env["OPENCODE_CONFIG_CONTENT"] = json.dumps({"provider": {"local": local}})
    return APIS[request.param]


def evidence(rig, session):
    violation = session["traffic"]["violation"]
    assert violation["reason"] == session["exit_reason"]
    return [rig.perch.cat(violation[side]).decode() for side in ("before", "after")]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("swap-key", "CREDENTIAL_CHANGED"),
        ("drop-key", "CREDENTIAL_CHANGED"),
        ("flip-byte", "CONTENT_ALTERED"),
        ("flip-failed-result", "CONTENT_ALTERED"),
        ("drop-result", "CONTENT_LOST"),
    ],
)
def test_a_bad_request_never_reaches_the_provider(rig, agent, fault, reason):
    rig.install(fault, at=2)
    rig.provider.play({"shell": f"{LONG_OUTPUT}; exit 1"}, {"text": "Done."})

    session = rig.run(*agent)

    assert outcome(session) == ("FAILED", f"VIOLATION_{reason}"), session["exit_detail"]
    calls = [request for request in rig.provider.requests() if request["method"] == "POST"]
    assert len(calls) == len(rig.perch.launches()) == 1
    assert session["traffic"]["violation"]["turn"] == "2"
    before, after = evidence(rig, session)
    assert before != after
    assert "CREDENTIAL" not in reason or (
        "[the stand-in]" in before and "sk-" not in before + after
    )


def test_dropping_an_ordinary_result_is_a_violation_too(rig):
    rig.install("drop-result", at=2)
    rig.provider.play({"shell": "echo fine"}, {"text": "Done."})

    assert outcome(rig.run()) == ("FAILED", "VIOLATION_CONTENT_LOST")


@pytest.mark.parametrize(
    "fault", ["alter-text", "alter-arguments", "empty-response", "invent-response"]
)
def test_the_agent_never_acts_on_a_changed_reply(rig, agent, fault):
    rig.install(fault)
    rig.provider.play({"text": "Running.", "shell": "touch ran"}, {"text": "Done."})

    session = rig.run(*agent)

    assert outcome(session) == ("FAILED", "VIOLATION_RESPONSE_ALTERED"), session["exit_detail"]
    assert not (rig.perch.work / "ran").exists()
    assert b"altered" not in rig.perch.cat(session["stdout"])
    before, after = evidence(rig, session)
    assert before != after
    assert ("touch ran" in before) == (fault != "invent-response")


def test_a_changed_reply_that_is_not_streamed_is_withheld_whole(each_rig):
    each_rig.install("alter-text")
    client = each_rig.open()

    with pytest.raises((http.client.HTTPException, ConnectionError)):
        client.messages(conversation()).read()

    assert outcome(each_rig.perch.wait(client.id)) == ("FAILED", "VIOLATION_RESPONSE_ALTERED")


@pytest.mark.parametrize(
    ("habit", "calls"), [("retry", 4), ("reframe", 2), ("drop-trace", 2), ("retrieval-round", 3)]
)
def test_retries_reframing_and_retrieval_are_no_violation_and_are_billed(rig, agent, habit, calls):
    rig.install(habit)
    work = {"text": "Running.", "shell": "echo 'a  b' > ran"}
    retrieval = {"text": "Hm.", "tool": "caveman_retrieve", "input": {"recovery_handle": "ccr_0"}}
    replies = {"retry": [work, work], "retrieval-round": [retrieval, work]}.get(habit, [work])
    rig.provider.play(*replies, {"text": "Done."})

    session = rig.run(*agent)

    assert outcome(session) == COMPLETED, session["exit_detail"]
    assert (rig.perch.work / "ran").read_text() == "a  b\n"
    assert (session["traffic"]["requests"], session["traffic"]["calls"]) == ("2", str(calls))
    assert tokens(session)[3] == 20 * calls
    assert "cache_break_turn" not in session["traffic"]


def test_rewritten_history_is_reported_at_its_first_turn(rig, agent):
    rig.install("rewrite-history")
    rig.provider.play(*[{"shell": LONG_OUTPUT}] * 3, {"text": "Done."})

    session = rig.run(*agent)

    assert outcome(session) == COMPLETED, session["exit_detail"]
    assert session["traffic"]["cache_break_turn"] == "3"


def test_history_that_the_agent_changes_itself_is_not_the_proxys_break(each_rig):
    client = each_rig.open()
    for results in ([LONG_TEXT], [LONG_TEXT, "b"], ["summary", "b", "c"]):
        client.messages(conversation(*results, stream=True)).read()

    assert "cache_break_turn" not in client.finish()["traffic"]


def test_a_proxy_that_compresses_nothing_has_passed_everything_through(each_rig):
    each_rig.install("no-compression")
    each_rig.provider.play({"shell": LONG_OUTPUT}, {"text": "Done."})

    session = each_rig.run()

    assert (outcome(session), effect(session)) == (COMPLETED, "PASSED_THROUGH")
    assert "rewrites" not in session["traffic"]


@pytest.mark.parametrize(
    ("tool", "result"),
    [
        ("Bash", {"content": LONG_TEXT, "is_error": True}),
        ("Bash", {"content": LONG_TEXT + "\ufffd"}),
        ("Bash", {"content": LONG_TEXT + "\0"}),
        ("Bash", {"content": LONG_TEXT + "\ud83d"}),
        ("Bash", {"content": LONG_TEXT + KEY}),
        ("Read", {"content": [{"type": "image", "source": {"type": "base64", "data": LONG_TEXT}}]}),
        ("MCP__db__query", {"content": [{"type": "text", "text": LONG_TEXT}]}),
        ("perch_headroom_retrieve", {"content": LONG_TEXT}),
    ],
    ids=["failed", "not-utf-8", "nul", "surrogate", "key", "image", "policy", "retrieved"],
)
def test_exact_content_goes_round_the_proxy_byte_for_byte(rig, upstream, tool, result):
    rig.perch.configure({"paths": {"exact_tools": ["mcp__db__*"]}})
    rig.install("pass-through")
    client = rig.open()
    body = json.dumps(conversation(result, tool=tool, stream=True), indent=1).encode()

    client.messages(body).read()

    assert upstream.requests[0]["body"] == body
    held = rig.requests()[0]["body"]
    assert "line 500" not in held and TASK not in held and KEY not in held
    assert client.finish()["traffic"]["shielded_strings"] == "2"


@pytest.mark.parametrize("body", [b'{"messages": "\xff"}', b"not json", b'{"messages": 1}'])
def test_a_request_that_cannot_be_shielded_goes_round_the_proxy_whole(rig, upstream, body):
    client = rig.open()

    client.messages(body).read()

    assert (upstream.requests[0]["body"], rig.requests()) == (body, [])
    session = client.finish()
    assert (effect(session), session["traffic"]["bypassed_requests"]) == ("BYPASSED", "1")


def test_a_stand_in_keeps_the_scheme_and_the_prefix_and_other_secrets_are_withheld(rig, upstream):
    client = rig.open()
    secrets = {"authorization": "Bearer sk-ant-oat01-made-up-login", "x-corp-vk": "made-up-too"}

    client.messages(conversation(stream=True), secrets, query="?sig=made-up").read()

    (held,) = rig.requests()
    assert held["headers"]["authorization"].startswith("Bearer sk-ant-oat01-")
    assert "made-up" not in json.dumps(held)
    (sent,) = upstream.requests
    assert {name: sent["headers"][name] for name in secrets} == secrets
    assert (sent["headers"]["x-api-key"], sent["target"]) == (KEY, "/v1/messages?sig=made-up")


def test_a_request_that_a_stranger_sends_to_the_proxy_gets_no_key_and_ends_nothing(rig):
    client = rig.open()
    listen = rig.starts()[0]["config"]["listen"]

    response = client.send(f"http://{listen}/v1/messages", conversation(), {"x-api-key": "theirs"})

    assert (response.status, rig.provider.requests()) == (403, [])
    client.finish()


CHATGPT = {"chatgpt-account-id": "made-up"}
RESPONSES_REQUEST = {"model": "gpt-5", "stream": True, "input": TASK, "tools": [{"name": "x"}]}


def test_a_chatgpt_login_goes_round_the_proxy_unless_one_sided_routes_are_allowed(each_rig):
    client = each_rig.open()

    assert b"Done." in client.openai("/responses", RESPONSES_REQUEST, CHATGPT).read()

    assert each_rig.requests() == []
    assert not client.finish()["traffic"]["one_sided"]


def test_an_allowed_one_sided_route_is_labelled(each_rig):
    each_rig.install(switches=["--chatgpt-url", each_rig.provider.url + "/v1"])
    each_rig.perch.configure({"paths": {"allow_one_sided": True}})
    each_rig.leave_upstream_to_the_user()
    client = each_rig.open()

    assert b"Done." in client.openai("/responses", RESPONSES_REQUEST, CHATGPT).read()

    assert TASK in each_rig.requests()[0]["body"]
    session = client.finish()
    assert (session["traffic"]["one_sided"], effect(session)) == (True, "UNWITNESSED")
    assert tokens(session)[3] == 20


def test_a_login_is_shielded_where_a_one_sided_route_would_skip_the_users_upstream(each_rig):
    each_rig.perch.configure({"paths": {"allow_one_sided": True}})
    client = each_rig.open()

    assert b"Done." in client.openai("/responses", RESPONSES_REQUEST, CHATGPT).read()

    assert "made-up" not in json.dumps(each_rig.requests()[0])
    assert "chatgpt-account-id" in each_rig.provider.requests()[0]["headers"]
    assert not client.finish()["traffic"]["one_sided"]
