"""A proxy's life: private, no longer than its lease, and fatal to its session if it ends early."""

import json
import os
import signal
from pathlib import Path

import pytest
from harness import AGENTS, gate, is_running, outcome, script, tokens, wait_until
from proxied import COMPLETED, KEY, LONG_OUTPUT, TASK, conversation, effect, gateway_of, route
from scripted import carries
from torture.crash_plan import CrashPlan

SHAPES = [[agent] for agent in AGENTS] + [["opencode", "--model", "openai/gpt-5"]]


@pytest.mark.parametrize("shape", SHAPES, ids=" ".join)
def test_output_is_compressed_and_the_task_a_failure_and_the_key_are_kept_away(each_rig, shape):
    failing = {"shell": "seq 5000 5999 | sed s/^/ZZ/; exit 3"}
    each_rig.provider.play({"shell": LONG_OUTPUT}, failing, {"text": "Done."})

    session = each_rig.run("--agent", *shape)

    assert outcome(session) == COMPLETED, session["exit_detail"]
    assert (route(session), effect(session)) == ((each_rig.name.upper(), "REQUESTED"), "EXERCISED")
    last = each_rig.provider.requests()[-1]
    assert last["right_key"] and carries(last, TASK) and carries(last, "ZZ5500")
    assert not carries(last, "1499\n1500\n")
    held = json.dumps(each_rig.requests())
    assert "1500" in held
    assert [secret for secret in (KEY, TASK, "ZZ5500") if secret in held] == []
    traffic = session["traffic"]
    assert (traffic["requests"], traffic["calls"], traffic["rewritten_blocks"]) == ("3", "3", "1")
    assert int(traffic["bytes_after"]) == sum(len(r["body"]) for r in each_rig.provider.requests())
    assert int(traffic["bytes_before"]) > int(traffic["bytes_after"]) + 8000
    assert "cache_break_turn" not in traffic
    assert tokens(session) == [300, 120, 30, 60]


def test_the_wire_view_shows_each_rewritten_block(rig):
    rig.provider.play({"shell": LONG_OUTPUT}, {"text": "Done."})
    session = rig.run()

    shown = rig.perch.ok("show", session["id"], "--wire").decode()

    assert "(Bash)" in shown and "1500" in shown and "<<ccr:" in shown


def test_a_proxy_is_private_and_is_gone_with_its_state_when_the_session_ends(each_rig):
    session = each_rig.run(env={"MY_SECRET": "hush", "HTTPS_PROXY": "http://127.0.0.1:9"})

    (start,) = each_rig.starts()
    assert start["home_mode"] == "0700"
    assert start["environment"]["DO_NOT_TRACK"] == "1"
    assert [word for word in ("hush", KEY, "HTTPS_PROXY") if word in json.dumps(start)] == []
    assert outcome(session) == COMPLETED
    assert not is_running(start["pid"])
    assert not Path(start["home"]).exists()


def test_a_chat_keeps_its_state_and_stand_ins_until_it_closes(rig):
    for chat in ("first", "first", "second"):
        assert outcome(rig.run("--chat", chat)) == COMPLETED

    first, again, other = (json.loads(request["body"])["messages"] for request in rig.requests())
    assert first == again != other
    homes = [Path(start["home"]) for start in rig.starts()]
    assert homes[0] == homes[1] != homes[2] and homes[0].exists()
    rig.perch.ok("chat", "close", "first")
    wait_until(lambda: not homes[0].exists(), "the lease's end")
    assert homes[2].exists()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("die-mid-stream", "PROXY_DIED"),
        ("exit-when-idle", "PROXY_EXITED_IDLE"),
        ("silent", "PROXY_HUNG"),
    ],
)
def test_a_proxy_that_fails_after_the_launch_ends_the_session_for_good(each_rig, fault, reason):
    each_rig.install(fault)
    each_rig.configure(hang_timeout="300ms" if fault == "silent" else "60s")
    arguments = {"steps": [{"converse": TASK}, {"hang": True}]}

    session = each_rig.run("--key", "k", "--verify", "touch checked", **arguments)

    assert outcome(session) == ("FAILED", reason), session["exit_detail"]
    assert each_rig.name.capitalize() in session["exit_detail"]
    assert route(session) == (each_rig.name.upper(), "REQUESTED")
    assert each_rig.run("--key", "k", "--verify", "touch checked", **arguments) == session
    assert (len(each_rig.perch.launches()), len(each_rig.starts())) == (1, 1)
    assert not (each_rig.perch.work / "checked").exists()


def test_a_killed_gateway_ends_its_session_and_its_proxy(rig):
    client = rig.open()

    os.kill(gateway_of(client.id), signal.SIGKILL)

    assert outcome(rig.perch.wait(client.id)) == ("FAILED", "GATEWAY_DIED")
    assert not is_running(rig.starts()[0]["pid"])
    wait_until(lambda: not Path(rig.starts()[0]["home"]).exists(), "the lease's end")


def test_a_killed_keeper_takes_the_proxy_along_even_without_a_daemon(rig):
    client = rig.open()
    client.messages(conversation()).read()
    rig.perch.kill_daemon()

    os.kill(rig.perch.keepers(client.id)[0], signal.SIGKILL)

    wait_until(lambda: not Path(rig.starts()[0]["home"]).exists(), "the lease's end")
    assert not is_running(rig.starts()[0]["pid"])
    session = rig.perch.wait(client.id)
    assert outcome(session) == ("LOST", "KEEPER_LOST")
    assert tokens(session) == [100, 40, 10, 20]


def test_traffic_goes_on_without_the_daemon(rig):
    client = rig.open()
    rig.perch.kill_daemon()

    assert b"Done." in client.messages(conversation()).read()
    assert client.finish()["traffic"]["calls"] == "1"


@pytest.mark.parametrize("point", ["daemon.after_prepare", "daemon.after_launch"])
def test_a_daemon_that_dies_around_the_preflight_launches_once_on_the_same_path(rig, point):
    crashing = rig.perch.popen("serve", env=CrashPlan(point).variables())
    wait_until((rig.perch.home / "perch.sock").exists, "the daemon")

    session = rig.run("--key", "k")

    crashing.communicate()
    assert crashing.returncode == -signal.SIGKILL
    assert (outcome(session), route(session)) == (COMPLETED, ("CAVEMAN", "REQUESTED"))
    assert (len(rig.perch.launches()), session["traffic"]["calls"]) == (1, "1")


def test_a_fallback_survives_a_daemon_that_dies_while_the_gateway_starts(rig):
    del rig.perch.tables[rig.table]["binary"]
    rig.configure()
    crashing = rig.perch.popen("serve", env=CrashPlan("daemon.after_prepare").variables())
    wait_until((rig.perch.home / "perch.sock").exists, "the daemon")

    session = rig.perch.sh("true", "--key", "k", "--path", "caveman", "--max-spend", "1")

    crashing.communicate()
    assert (outcome(session), route(session)) == (COMPLETED, ("DIRECT", "PROXY_UNAVAILABLE"))


def test_a_cancel_during_the_preflight_launches_nothing(rig):
    rig.install("slow-start")
    rig.configure(start_timeout="1h")
    session_id = rig.perch.start("--path", "caveman", script({"say": "Hi."}))
    (start,) = wait_until(rig.starts, "the proxy's start")

    rig.perch.ok("cancel", session_id)

    assert outcome(rig.perch.wait(session_id)) == ("CANCELLED", "CANCELLED")
    assert rig.perch.launches() == []
    assert not is_running(start["pid"])


def test_the_proxy_is_outside_the_sessions_limits_and_gone_before_the_check(rig):
    check = 'test -z "$ANTHROPIC_BASE_URL$PERCH_MCP_TOKEN" && touch checking && ' + gate("go")
    session_id = rig.perch.start(
        *["--path", "caveman", "--max-processes", "4", "--verify", check, "--", "sleep", "0.3"]
    )
    wait_until((rig.perch.work / "checking").exists, "the check")

    assert not is_running(rig.starts()[0]["pid"])
    (rig.perch.work / "go").touch()
    session = rig.perch.wait(session_id)
    assert (outcome(session), effect(session)) == (COMPLETED, "BYPASSED")
