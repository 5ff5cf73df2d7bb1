"""The fixtures, as a user's own run of pytest meets them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import DEADLINE, agent, wait_until

from perch_client.testing import DaemonError, FakeDaemon, find_programs

LEAVES_PROCESSES = """
import json, os, pathlib, subprocess, time
from perch.v1.session_service_pb2 import Environment
from perch_client import AgentTask, Client, SessionSpec, Workspace
from perch_client.testing import script

def test_it(perch_daemon):
    fork = {"mode": "double", "ignore_signals": True, "pid_file": "orphan"}
    steps = [{"fork": fork}, {"run": "echo $PPID > agent"}, {"hang": {"ignore_signals": True}}]
    workspace = Workspace(directory=str(perch_daemon.work))
    spec = SessionSpec(agent=AgentTask(prompt=script(*steps)), workspace=workspace)
    Client().start(spec, environment=Environment(complete=True))
    agent = perch_daemon.work / "agent"
    while not (agent.exists() and agent.read_text()):
        time.sleep(0.01)
    pids = [int((perch_daemon.work / name).read_text()) for name in ("agent", "orphan")]
    keeper = pathlib.Path(f"/proc/{pids[0]}/stat").read_text().rpartition(")")[2].split()[1]
    # The CLI starts a daemon that is not the fixture's child.
    perch_daemon.kill()
    status = subprocess.check_output([perch_daemon.program, "status", "--json"])
    pids += [int(keeper), json.loads(status)["pid"]]
    pathlib.Path("left.json").write_text(json.dumps([str(perch_daemon.home), pids]))
    ENDING
"""


def run_pytest(directory, source, *arguments, **variables):
    (directory / "test_user.py").write_text(source)
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments],
        cwd=directory,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=DEADLINE,
    )


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def leftovers(directory):
    home, pids = json.loads((directory / "left.json").read_text())
    return [*filter(is_running, pids), *filter(os.path.exists, [home])]


def test_a_test_that_fails_leaves_nothing_behind(tmp_path):
    programs = find_programs()[0].parent
    (tmp_path / "pytest.ini").write_text(f"[pytest]\nperch_bin = {programs}\n")
    # Settings for another daemon, which the fixture must hide.
    other = {"PERCH_ADDRESS": f"unix:{tmp_path}/other", "PERCH_BIN": str(tmp_path)}

    result = run_pytest(tmp_path, LEAVES_PROCESSES.replace("ENDING", "assert 0, 'meant'"), **other)

    assert "AssertionError: meant" in result.stdout
    assert leftovers(tmp_path) == []


def test_a_run_that_is_killed_leaves_nothing_behind(tmp_path):
    result = run_pytest(tmp_path, LEAVES_PROCESSES.replace("ENDING", "os.kill(os.getpid(), 9)"))

    assert result.returncode == -signal.SIGKILL, result.stdout
    wait_until(lambda: not leftovers(tmp_path))


def test_a_missing_perch_is_an_error_that_says_what_to_do(tmp_path):
    result = run_pytest(tmp_path, "def test_it(perch): pass", "--perch-bin=absent")

    assert result.returncode == 1
    assert f"the program perch is not in {tmp_path}/absent" in result.stdout
    assert "install perch" in result.stdout and "Traceback" not in result.stdout


def test_programs_are_found_on_the_path_and_beside_a_link(tmp_path, monkeypatch):
    perch, fake = find_programs()
    monkeypatch.delenv("PERCH_BIN", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DaemonError, match="not on PATH"):
        find_programs()

    (tmp_path / "perch").symlink_to(perch)
    assert find_programs() == (tmp_path / "perch", fake.resolve())

    (tmp_path / "perch").unlink()
    shutil.copy("/bin/true", tmp_path / "perch")
    with pytest.raises(DaemonError, match="perch-fake-agent is not beside"):
        find_programs()


def test_a_bad_config_is_reported_in_the_daemons_words():
    with pytest.raises(DaemonError, match="max_runing"):
        FakeDaemon({"queue.max_runing": 1})
    with pytest.raises(TypeError, match="dotted keys"):
        FakeDaemon({"queue": {"max_running": 1}})


def test_the_callers_credentials_do_not_reach_an_agent(monkeypatch, request):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    daemon = request.getfixturevalue("perch_daemon")

    request.getfixturevalue("perch").run(agent(daemon))

    (launch,) = daemon.launches()
    assert "ANTHROPIC_API_KEY" not in launch["environment"]
    assert launch["environment"]["HOME"] != os.environ.get("HOME")
