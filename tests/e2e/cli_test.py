"""What the command line tells a person, and when it starts a daemon."""

import contextlib
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios

import pytest
from harness import BIN, DEADLINE, gate, outcome, script, wait_until


def on_terminal(perch, *arguments):
    """What the command shows on an 80-column terminal that is both its stdout and its stderr."""
    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
    process = perch.popen(*arguments, stdout=terminal, stderr=terminal, env={"NO_COLOR": "1"})
    os.close(terminal)
    shown = b""
    # The read fails once the command has closed its side.
    with contextlib.suppress(OSError):
        while piece := os.read(reader, 65536):
            shown += piece
    os.close(reader)
    process.wait(DEADLINE)
    return shown.decode()


def test_inside_a_session_it_starts_no_daemon(perch):
    nested = f"{gate('go')}; '{BIN}/perch' status 2>err; echo $? >code"
    session = perch.start("--", "sh", "-c", nested)
    perch.await_state(session, "RUNNING")
    perch.ok("stop")
    (perch.work / "go").touch()
    code = perch.work / "code"

    assert wait_until(lambda: code.exists() and code.read_text()) == "3\n"
    assert "inside a session" in (perch.work / "err").read_text()
    assert b"no daemon" in perch.ok("stop")


def test_inside_a_session_it_uses_a_daemon_started_from_outside(perch):
    nested = f"{gate('go')}; touch asking; '{BIN}/perch' status --json"
    session = perch.start("--", "sh", "-c", nested)
    perch.await_state(session, "RUNNING")
    perch.ok("stop")
    (perch.work / "go").touch()
    wait_until((perch.work / "asking").exists)
    pid = perch.daemon_pid()

    assert json.loads(perch.cat(perch.wait(session)["stdout"]))["pid"] == pid
    assert perch.daemon_pid() == pid


def test_a_session_of_another_home_may_start_a_daemon(perch):
    assert perch.json("status", env={"PERCH_SESSION_ID": "elsewhere"})["pid"]


def test_it_backs_off_and_gives_up_when_the_locks_holder_never_listens(perch):
    with (perch.home / "daemon.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        message = perch.error("status")

    assert f"holds {perch.home}/daemon.lock" in message
    assert 1 <= (perch.home / "daemon.log").read_text().count("already running") <= 15


def test_a_command_gets_its_callers_umask(perch):
    perch.ok("status", umask=0o022)
    assert perch.sh("umask", umask=0o027)["projection"]["text"] == "0027\n"


@pytest.mark.parametrize("command", ["status", "stop"])
def test_it_warns_that_the_config_file_is_now_broken(perch, command):
    perch.ok("status")
    (perch.home / "config.toml").write_text("[queue\n")
    result = perch.call(command)

    assert result.returncode == 0
    assert result.stderr.startswith(b"perch: warning: ")
    assert b"config.toml" in result.stderr


def test_repeating_a_key_that_failed_says_to_use_a_new_one(perch):
    failing = ["run", "--key", "bad", script({"fail": "auth"})]
    assert b"new --key" not in perch.call(*failing).stderr
    assert b"new --key" in perch.call(*failing).stderr
    assert b"new --key" in perch.call(*failing, "--detach").stderr

    passing = ["run", "--key", "good", "Hello"]
    perch.ok(*passing)
    assert b"new --key" not in perch.call(*passing).stderr


def test_data_on_stdin_gets_a_warning_and_an_idle_pipe_holds_nothing_up(perch):
    def errors(data, *arguments):
        reader, writer = os.pipe()
        os.write(writer, data)
        process = perch.popen("run", *arguments, stdin=reader)
        _, err = process.communicate(timeout=DEADLINE)
        os.close(reader)
        os.close(writer)
        assert process.returncode == 0
        return err

    assert b"stdin is not passed" in errors(b"data\n", "--", "cat")
    assert b"stdin is not passed" in errors(b"data\n", "Hello")
    assert b"stdin" not in errors(b"", "--", "cat")
    assert b"stdin" not in perch.call("run", "-", stdin=b"Hello").stderr


def test_codex_events_read_as_words_and_say_nothing_twice(perch):
    write = {"write": {"path": "a.txt", "content": "hi"}}
    prompt = script(write, {"deny": "make deploy"}, {"run": "exit 7"}, {"fail": "rate_limit"})
    progress = perch.call("run", "--agent", "codex", "--key", "k", prompt).stderr

    for text in (progress.decode(), perch.ok("logs", "--key", "k").decode()):
        assert f"tool   file_change {perch.work}/a.txt\n" in text
        assert "failed the call was denied" in text
        assert "failed exit code 7" in text
        errors = [line for line in text.splitlines() if line.startswith("error")]
        assert len(errors) == len(set(errors)) > 0


def test_one_terminal_shows_a_commands_output_once(perch):
    assert on_terminal(perch, "run", "--", "echo", "marker").count("marker") == 1
    assert on_terminal(perch, "run", "--quiet", "--", "echo", "marker").count("marker") == 1
    checked = on_terminal(perch, "run", "--verify", "echo why; false", "--", "echo", "marker")
    assert (checked.count("marker"), checked.count("why")) == (1, 1)
    assert b"marker" in perch.ok("run", "--", "echo", "marker")


def test_a_list_fits_its_terminal(perch):
    perch.run("Fix the test that fails " * 10)
    header, row = on_terminal(perch, "ls").splitlines()

    assert "Fix the test" in row
    assert max(len(header), len(row)) <= 80


def test_wait_logs_and_cancel_take_a_key(perch):
    session = perch.start("--key", "k", "--", "sh", "-c", f"echo ready; {gate('never')}")
    wait_until(lambda: perch.ok("logs", "--key", "k") == b"ready\n")

    assert perch.json("cancel", "--key", "k")["id"] == session
    assert outcome(perch.json("wait", "--key", "k"))[0] == "CANCELLED"


def test_a_prompt_that_starts_like_a_flag_reaches_the_agent(perch):
    perch.ok("run", "--timeout=5 is ignored")
    assert perch.launches()[0]["prompt"] == "--timeout=5 is ignored"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["run", "--cwd", "a.txt", "Hello"], 2),
        (["run", "--agent", "gemini", "Hello"], 2),
        (["wait"], 2),
        (["cancel", "abc", "--key", "k"], 2),
        (["run", "--parent", "nope", "Hello"], 3),
        (["run", "--worktree", "Hello"], 3),
        (["wait", "--key", "nope"], 3),
    ],
)
def test_malformed_input_exits_2_and_a_refusal_3(perch, arguments, code):
    (perch.work / "a.txt").touch()
    assert perch.call(*arguments).returncode == code


@pytest.mark.parametrize(("fake", "entry"), [("agent", '{"crash"'), ("provider", '"shell"')])
def test_a_fakes_help_needs_no_checkout(fake, entry):
    text = subprocess.check_output([BIN / f"perch-fake-{fake}", "--help"], text=True)
    assert entry in text
    assert "docs/" not in text


def test_without_a_cluster_no_node_is_shown_or_drained(perch):
    session = perch.sh("true")["id"]

    shown = b"".join(perch.ok(*words) for words in (["ls"], ["show", session], ["status"]))

    assert not re.search(rb"(?m)^node |NODE", shown)
    assert perch.json("node", "ls") == {"nodes": []}
    assert "perch queue drain" in perch.error("drain")
    assert "no cluster" in perch.error("node", "remove", "a")


@pytest.mark.parametrize(
    "arguments",
    [[""], ["--timeout", "soon"], ["--cancel-at-timeout"], ["--no-wait", "--timeout", "1s"]],
)
def test_a_malformed_drain_starts_no_daemon(perch, arguments):
    assert perch.call("drain", *arguments).returncode == 2
    assert perch.processes() == []
