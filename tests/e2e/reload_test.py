"""Reading the config again, on SIGHUP and by `perch reload`."""

import os
import signal

import pytest
from harness import gate, outcome, wait_until


def max_running(perch):
    return perch.json("status")["queue"]["max_running"]


def test_sighup_puts_a_new_config_in_force_at_once(perch):
    perch.configure({"queue": {"max_running": 1}})
    perch.start("--", "sh", "-c", gate(perch.root / "never"))
    queued = perch.start("--", "true")
    daemon = perch.daemon_pid()
    assert perch.waits_for(queued) == "CAPACITY"

    perch.configure({"queue": {"max_running": 2}})
    os.kill(daemon, signal.SIGHUP)

    assert outcome(perch.wait(queued))[0] == "SUCCEEDED"
    status = perch.json("status")
    assert (status["pid"], status["warnings"]) == (daemon, [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [("[queue]\nmax_running = 9\nnonsense = 1\n", "config.toml:3"), (None, "is missing")],
)
def test_a_bad_config_leaves_all_of_the_old_in_force(perch, text, cause):
    perch.configure({"queue": {"max_running": 3}})
    daemon = perch.daemon_pid()
    file = perch.home / "config.toml"
    file.write_text(text) if text else file.unlink()

    os.kill(daemon, signal.SIGHUP)
    wait_until(lambda: "config refused" in (perch.home / "daemon.log").read_text())

    assert cause in perch.error("reload")
    assert (max_running(perch), perch.daemon_pid()) == (3, daemon)


def test_a_setting_that_needs_a_restart_is_named_and_the_rest_applies(perch):
    perch.ok("status")
    perch.configure({"api": {"listen": "127.0.0.1:0"}, "queue": {"max_running": 5}})

    assert perch.json("reload")["needs_restart"] == ["api.listen"]

    status = perch.json("status")
    assert (status["queue"]["max_running"], "api" in status) == (5, False)
    assert status["warnings"] == ["the change to api.listen waits for a restart of the daemon"]


def test_a_source_that_is_removed_leaves_its_token_to_no_queued_session(perch):
    source = {"kind": "memory", "purpose": "p", "command": ["server"], "token_env": "SECRET"}
    perch.configure({"knowledge.team": source})
    perch.ok("queue", "pause")
    queued = perch.start(
        "--", "sh", "-c", 'echo "$SECRET$OTHER"', env={"SECRET": "a", "OTHER": "b"}
    )

    del perch.tables["knowledge.team"]
    perch.configure({})
    perch.ok("reload")
    perch.ok("queue", "resume")

    assert perch.cat(perch.wait(queued)["stdout"]) == b"b\n"


def test_without_a_daemon_it_checks_the_file_and_starts_none(perch):
    assert b"the config is valid" in perch.ok("reload")
    perch.configure({"tenants.ci": {"rights": ["root"]}})

    assert "the rights are command" in perch.error("reload")
    assert not perch.processes()
