"""Before the launch: a proxy that cannot be used gives way to Direct, with its own reason."""

import hashlib
import json

import pytest
from harness import BIN, outcome, script
from proxied import COMPLETED, TASK, Upstream, route
from scripted import carries


def assert_ran_direct(rig, session, reason):
    assert outcome(session) == COMPLETED, session["exit_detail"]
    assert route(session) == ("DIRECT", reason), session["path_detail"]
    assert session["assigned_path"] == f"PATH_{rig.name.upper()}"
    assert "traffic" not in session
    assert len(rig.perch.launches()) == 1
    assert rig.requests() == []


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("slow-start", "PROXY_START_TIMEOUT"),
        ("exit-at-start", "PROXY_START_FAILED"),
        ("wrong-identity", "PROXY_WRONG_IDENTITY"),
        ("wrong-mode", "PROXY_WRONG_MODE"),
    ],
)
def test_a_failed_preflight_falls_back_and_leaves_nothing(each_rig, fault, reason):
    each_rig.install(fault)
    each_rig.configure(start_timeout="300ms" if fault == "slow-start" else "60s")

    session = each_rig.run()

    assert_ran_direct(each_rig, session, reason)
    assert carries(each_rig.provider.requests()[0], TASK)
    assert list((each_rig.perch.home / "leases").iterdir()) == []


def test_a_wrong_digest_runs_nothing_and_gives_both_digests(each_rig):
    each_rig.configure(sha256="0" * 64)

    session = each_rig.run()

    assert_ran_direct(each_rig, session, "DIGEST_MISMATCH")
    assert not each_rig.record.exists()
    assert "0" * 64 in session["path_detail"]
    assert hashlib.sha256(each_rig.binary.read_bytes()).hexdigest() in session["path_detail"]


def test_a_wrong_digest_of_the_helper_keeps_the_proxy_from_running_too(rig):
    rig.configure(mcp_sha256="0" * 64)

    assert_ran_direct(rig, rig.run(), "DIGEST_MISMATCH")
    assert not rig.record.exists()


def test_the_built_in_pin_applies_and_a_recorded_one_reaches_the_running_daemon(rig):
    del rig.perch.tables[rig.table]["sha256"]
    rig.configure()
    first = rig.run()
    assert route(first) == ("DIRECT", "DIGEST_MISMATCH")
    assert "d883b9ab4b559e0c" in first["path_detail"]

    rig.perch.ok("pin", "caveman")

    assert route(rig.run()) == ("CAVEMAN", "REQUESTED")
    assert b"has changed" not in rig.perch.call("status").stderr


def test_a_missing_program_is_unavailable(rig):
    rig.binary.unlink()

    assert_ran_direct(rig, rig.run(), "PROXY_UNAVAILABLE")


def test_a_request_that_forbids_fallback_is_blocked_and_can_be_sent_again(each_rig):
    each_rig.install("wrong-mode")
    flags = ["--no-fallback", "--key", "k"]

    blocked = each_rig.run(*flags)

    assert outcome(blocked) == ("BLOCKED", "PATH_UNAVAILABLE")
    assert route(blocked) == ("UNSPECIFIED", "PROXY_WRONG_MODE")
    assert each_rig.perch.launches() == []

    each_rig.install()
    again = each_rig.run(*flags)
    assert (again["id"], outcome(again)) == (blocked["id"], COMPLETED)
    assert route(again) == (each_rig.name.upper(), "REQUESTED")
    assert len(each_rig.perch.launches()) == 1


def test_a_provider_that_cannot_be_redirected_is_an_unsupported_pairing(rig):
    session = rig.run("--agent", "opencode", "--model", "google/gemini", steps=[{"say": "Hi."}])

    assert_ran_direct(rig, session, "UNSUPPORTED_PAIRING")
    assert "google" in session["path_detail"]
    assert not rig.record.exists()


def test_the_users_own_gateway_stays_the_upstream(rig):
    rig.leave_upstream_to_the_user()
    settings = rig.perch.root / "user/.claude/settings.json"
    settings.parent.mkdir()
    settings.write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": rig.provider.url + "/corp"}}))

    session = rig.run()

    assert (outcome(session), route(session)) == (COMPLETED, ("CAVEMAN", "REQUESTED"))
    assert rig.provider.requests()[-1]["path"] == "/corp/v1/messages"
    assert session["warnings"] == []


def test_a_proxy_that_the_user_has_named_is_never_chained(each_rig):
    each_rig.leave_upstream_to_the_user()
    theirs = each_rig.provider.url + "/w/claude"

    session = each_rig.run(env={"ANTHROPIC_BASE_URL": theirs})

    assert_ran_direct(each_rig, session, "ALREADY_PROXIED")
    assert "Caveman" in session["warnings"][0]
    assert each_rig.perch.launches()[0]["environment"]["ANTHROPIC_BASE_URL"] == theirs


def test_a_proxy_at_a_plain_address_is_known_by_its_answer(rig):
    rig.leave_upstream_to_the_user()
    theirs = Upstream()
    theirs.pieces = [b'{"service": "headroom-proxy"}']
    try:
        session = rig.run(steps=[{"say": "Hi."}], env={"ANTHROPIC_BASE_URL": theirs.url})
    finally:
        theirs.close()

    assert_ran_direct(rig, session, "ALREADY_PROXIED")
    assert "Headroom" in session["warnings"][0]
    assert not rig.record.exists()


def test_a_session_inside_another_takes_the_users_upstream_and_not_its_parents_gateway(rig):
    rig.leave_upstream_to_the_user()
    inner = [BIN / "perch", "run", "--path", "direct", script({"converse": TASK})]

    outer = rig.perch.run(
        "--path", "caveman", "--", *inner, env={"ANTHROPIC_BASE_URL": rig.provider.url}
    )

    assert outcome(outer) == COMPLETED
    assert carries(rig.provider.requests()[-1], TASK)
    assert (outer["traffic"]["requests"], rig.requests()) == ("0", [])
