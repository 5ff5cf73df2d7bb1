"""Bad input gets an error that names the cause, and launches nothing."""

import pytest
from api import refusal
from harness import outcome

HELLO = {"name": "codex", "prompt": "Hello"}


@pytest.mark.parametrize(
    ("fields", "code", "cause"),
    [
        ({"agent": {**HELLO, "name": "gemini"}}, "INVALID_ARGUMENT", 'unknown agent "gemini"'),
        ({"agent": {**HELLO, "prompt": " \n"}}, "INVALID_ARGUMENT", "the prompt is empty"),
        ({"agent": {**HELLO, "prompt": "x" * 1048577}}, "INVALID_ARGUMENT", "limit is 1048576"),
        ({"agent": {**HELLO, "name": "opencode", "model": "m"}}, "INVALID_ARGUMENT", "provider/"),
        ({}, "INVALID_ARGUMENT", "needs an agent or a command"),
        ({"command": {"argv": []}}, "INVALID_ARGUMENT", "the command is empty"),
        ({"command": {"argv": ["a\0b"]}}, "INVALID_ARGUMENT", "NUL"),
        ({"command": {"argv": ["true"]}, "chat": "c"}, "INVALID_ARGUMENT", "chat needs an agent"),
        ({"agent": HELLO, "workspace": {}}, "INVALID_ARGUMENT", "needs a workspace"),
        ({"agent": HELLO, "workspace": {"directory": "a"}}, "INVALID_ARGUMENT", "not an absolute"),
        (
            {"agent": HELLO, "workspace": {"directory": "/no/such"}},
            "FAILED_PRECONDITION",
            "/no/such",
        ),
        ({"agent": HELLO, "workspace": {"directory": "/dev/null"}}, "FAILED_PRECONDITION", "Not a"),
        ({"agent": HELLO, "verify": " "}, "INVALID_ARGUMENT", "the check is blank"),
        ({"agent": HELLO, "key": "k" * 257}, "INVALID_ARGUMENT", "the key has 257 bytes"),
        ({"agent": HELLO, "tenant": "../x"}, "INVALID_ARGUMENT", "tenant"),
        ({"agent": HELLO, "labels": {"a=b": "c"}}, "INVALID_ARGUMENT", "label"),
        ({"agent": HELLO, "parent_id": "nobody"}, "NOT_FOUND", "the parent"),
        ({"agent": HELLO, "projection_budget_bytes": 2**21}, "INVALID_ARGUMENT", "limited to"),
        ({"agent": HELLO, "reserve_usd": float("nan")}, "INVALID_ARGUMENT", "reservation"),
        ({"agent": HELLO, "limits": {"timeout": {"seconds": -1}}}, "INVALID_ARGUMENT", "timeout"),
        ({"agent": HELLO, "environment": {"variables": {"": "x"}}}, "INVALID_ARGUMENT", "no name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_and_stores_nothing(api, fields, code, cause):
    status, message = refusal(lambda: api.start(**fields))

    assert status == code
    assert cause in message
    assert not api.list().sessions


def test_a_key_reused_with_another_request_names_the_difference(perch, api):
    first = api.wait(api.start(key="k", agent=HELLO))
    status, message = refusal(
        lambda: api.start(key="k", agent={**HELLO, "prompt": "Bye"}, priority=1)
    )

    assert status == "ALREADY_EXISTS"
    assert f"session {first.id}, whose request differs in: prompt, priority" in message
    assert len(api.list().sessions) == 1


def test_a_key_still_answers_after_its_directory_is_gone(perch, api):
    first = api.wait(api.sh("true", key="k"))
    perch.work.rmdir()
    assert api.sh("true", key="k") == first


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--agent", "gemini", "Hello"], "unknown agent"),
        (["--cwd", "/no/such", "Hello"], "/no/such"),
        ([""], "empty"),
        (["--agnet", "codex", "Hello"], "--agent"),
        (["--timeout", "soon", "Hello"], "not a duration"),
    ],
)
def test_the_cli_names_the_cause(perch, arguments, cause):
    assert cause in perch.error("run", *arguments)
    assert not perch.launches()


def test_an_unknown_config_key_is_named_with_its_line_and_nearest_match(perch):
    (perch.home / "config.toml").write_text("# mine\n[queue]\nmax_runing = 2\n")
    message = perch.error("run", "--", "true")

    assert f"{perch.home}/config.toml:3:" in message
    assert '"queue.max_runing"' in message
    assert '"queue.max_running"' in message


def test_a_config_with_a_bom_and_crlf_works(perch):
    config = perch.home / "config.toml"
    config.write_bytes(b"\xef\xbb\xbf" + config.read_bytes().replace(b"\n", b"\r\n"))
    assert outcome(perch.run("--agent", "codex", "Hello"))[0] == "SUCCEEDED"


def test_requests_that_mean_the_same_share_a_key(perch, api):
    first = api.start(key="k", agent={"prompt": "Hello"})
    spelled_out = api.start(
        key="k",
        agent={"name": "Claude", "prompt": "Hello", "access": "ACCESS_EDIT"},
        workspace={"directory": f"{perch.work}/"},
        limits={"timeout": {}},
        projection_budget_bytes=4096,
    )
    assert spelled_out.id == first.id


def test_a_field_from_a_newer_client_is_refused_and_not_ignored(api):
    request = api.request(agent=HELLO)
    request.spec.limits.MergeFromString(b"\xf8\x3e\x01")
    status, message = refusal(lambda: api.sessions.StartSession(request))

    assert status == "INVALID_ARGUMENT"
    assert "field 1007 of perch.v1.Limits" in message
