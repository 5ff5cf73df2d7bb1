"""Starting and stopping the daemon, and what it keeps to itself."""

import json
import shutil
import stat

import pytest
from api import Api
from harness import DEADLINE, is_running, outcome, wait_until

KEYS = {
    "ANTHROPIC_API_KEY": "made-up-anthropic-1a2b3c",
    "OPENAI_API_KEY": "made-up-openai-4d5e6f",
    "GEMINI_API_KEY": "made-up-gemini-7a8b9c",
    "PERCH_MCP_TOKEN": "made-up-perch-0d1e2f",
}


def test_it_needs_no_config_and_only_its_owner_can_reach_it(perch):
    (perch.home / "config.toml").unlink()
    assert outcome(perch.sh("umask", umask=0o022))[0] == "SUCCEEDED"

    assert perch.sh("umask")["projection"]["text"] == "0022\n"
    for name in ("perch.sock", "journal", "sessions", "artifacts", "daemon.log"):
        assert stat.S_IMODE((perch.home / name).stat().st_mode) & 0o077 == 0, name


def test_without_perch_home_it_uses_the_xdg_directories(perch):
    env = {"PERCH_HOME": ""}
    config = perch.root / "user/.config/perch/config.toml"
    config.parent.mkdir(parents=True)
    config.write_text("[queue]\nmax_running = 3\n")
    try:
        assert perch.json("status", env=env)["queue"]["max_running"] == 3
        assert (perch.root / "user/.local/state/perch/perch.sock").is_socket()
    finally:
        perch.ok("stop", env=env)


def test_a_second_daemon_refuses_to_start(perch):
    pid = perch.daemon_pid()
    assert "already running" in perch.error("serve")
    assert perch.daemon_pid() == pid


def test_clients_that_race_to_start_it_all_succeed(perch):
    clients = [perch.popen("status", "--json") for _ in range(16)]
    replies = [client.communicate(timeout=DEADLINE) for client in clients]

    assert [client.returncode for client in clients] == [0] * 16, replies
    assert len({json.loads(out)["pid"] for out, _ in replies}) == 1


def test_stop_ends_it_and_starts_none(perch):
    pid = perch.daemon_pid()
    perch.ok("stop")
    assert not is_running(pid)
    perch.ok("stop")
    assert not perch.processes()


def test_it_exits_when_its_home_is_deleted(perch):
    pid = perch.daemon_pid()
    shutil.rmtree(perch.home)
    wait_until(lambda: not is_running(pid))


def test_a_command_gets_its_own_callers_environment_and_directory(perch):
    perch.ok("status", env={"WHO": "yesterday", "OLD": "1"})
    other = perch.root / "other"
    other.mkdir()
    session = perch.sh(
        'echo "$WHO ${OLD-unset} $PWD $RAW"', cwd=other, env={"WHO": "today", "RAW": b"\xff"}
    )
    assert perch.cat(session["stdout"]) == f"today unset {other} ".encode() + b"\xff\n"


@pytest.mark.parametrize(
    ("arguments", "own"),
    [
        (["--agent", "claude"], "ANTHROPIC_API_KEY"),
        (["--agent", "codex"], "OPENAI_API_KEY"),
        (["--agent", "opencode"], "ANTHROPIC_API_KEY"),
        (["--agent", "opencode", "--model", "google/gemini"], "GEMINI_API_KEY"),
    ],
)
def test_an_agent_gets_only_its_own_providers_credentials(perch, arguments, own):
    perch.run(*arguments, "Hello", env={**KEYS, "MINE": "kept"})
    environment = perch.launches()[0]["environment"]

    assert {name for name, value in KEYS.items() if value in json.dumps(environment)} == {own}
    assert environment["MINE"] == "kept"


def test_a_grpc_session_gets_only_what_the_daemon_means_to_pass(perch):
    perch.configure({"environment": {"pass": ["PERCH_FAKE_RECORD"]}})
    daemon = perch.popen("serve", env={**KEYS, "DATABASE_PASSWORD": "made-up"})
    wait_until((perch.home / "perch.sock").exists)
    api = Api(perch)
    api.wait(api.start(agent={"prompt": "Hello"}, environment={"variables": {"EXTRA": "1"}}))
    seen_by_command = api.read(api.wait(api.sh("env")).stdout)
    daemon.terminate()
    assert daemon.wait(DEADLINE) == 0

    environment = perch.launches()[0]["environment"]
    assert {"PATH", "EXTRA", "ANTHROPIC_API_KEY"} <= set(environment)
    assert not {"OPENAI_API_KEY", "PERCH_MCP_TOKEN", "DATABASE_PASSWORD"} & set(environment)
    assert b"made-up" not in seen_by_command


def test_no_credential_reaches_the_disk_and_no_free_text_the_log(perch):
    perch.ok("queue", "pause", env=KEYS)
    flags = ["--key", "marker-key", "--label", "a=marker-label", "--system", "marker-system"]
    session = perch.start(*flags, "marker-prompt", env=KEYS)

    def stored():
        return b"".join(path.read_bytes() for path in perch.home.rglob("*") if path.is_file())

    while_queued = stored()
    perch.ok("queue", "resume")
    perch.wait(session)
    perch.ok("stop")

    assert b"marker-key" in while_queued
    assert b"made-up" not in while_queued + stored()
    log = (perch.home / "daemon.log").read_text()
    assert session in log
    assert "marker" not in log


def test_a_daemon_that_lost_its_socket_makes_way_for_another(perch):
    pid = perch.daemon_pid()
    (perch.home / "perch.sock").unlink()
    assert perch.daemon_pid() != pid


def test_a_command_gets_its_callers_umask(perch):
    perch.ok("status", umask=0o022)
    assert perch.sh("umask", umask=0o077)["projection"]["text"] == "0077\n"


def test_a_config_that_changed_under_the_daemon_is_pointed_out(perch):
    assert not perch.json("status")["warnings"]
    perch.configure({"budget": {"daily_usd": 1}})
    assert b"has changed" in perch.call("run", "--", "true").stderr

    perch.configure({"budget": {"daily": 1}})
    assert "budget.daily_usd" in perch.json("status")["warnings"][0]
    assert outcome(perch.sh("true"))[0] == "SUCCEEDED"


def test_a_session_is_told_its_id_and_its_tenant(perch):
    session = perch.sh("echo $PERCH_SESSION_ID $PERCH_TENANT", "--tenant", "ci")
    assert session["projection"]["text"] == f"{session['id']} ci\n"
