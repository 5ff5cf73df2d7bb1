"""`perch run` with the fake agent and with plain commands."""

import hashlib
import json
import os
import pty
import re
import signal

import pytest
from harness import AGENTS, DEADLINE, Perch, is_running, outcome, read_pid, script, tokens

every_agent = pytest.mark.parametrize("agent", AGENTS)


@every_agent
def test_an_agent_edits_a_file_and_reports_message_usage_and_refs(perch, agent):
    usage = {"input_tokens": 1, "cache_read_tokens": 20, "cache_write_tokens": 300}
    prompt = script(
        {"write": {"path": "a.txt", "content": "hi\n"}},
        {"usage": {**usage, "output_tokens": 4000}},
        {"say": "Wrote it."},
    )
    session = perch.run("--agent", agent, prompt)

    assert outcome(session) == ("SUCCEEDED", "COMPLETED")
    assert (perch.work / "a.txt").read_text() == "hi\n"
    assert session["projection"]["text"] == "Wrote it.\n[changed files]\nA a.txt\n"
    assert tokens(session) == [1, 20, 300, 4000]
    assert session["usage"]["basis"] == "USAGE_BASIS_REPORTED"
    assert [change["path"].split("/")[-1] for change in session["changed_files"]] == ["a.txt"]
    assert session["agent_version"] == "0.0.0"
    assert (session["path"], session["path_reason"]) == ("PATH_DIRECT", "PATH_REASON_DEFAULT")
    stored = perch.cat(session["stdout"])
    assert hashlib.sha256(stored).hexdigest() == session["stdout"]["sha256"]
    assert len(stored) == int(session["stdout"]["size"])
    assert perch.cat(session["prompt"]).decode() == prompt


def test_the_same_key_prints_the_same_result_and_launches_nothing(perch):
    arguments = ["run", "--agent", "codex", "--key", "fix-42", "Fix the failing test"]
    first = perch.ok(*arguments)
    perch.ok("stop")

    assert perch.ok(*arguments, env={"DIFFERENT": "environment"}) == first
    assert len(perch.launches()) == 1


@every_agent
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"fail": "auth"}, ("BLOCKED", "NO_AUTHENTICATION")),
        ({"fail": "no_credentials"}, ("BLOCKED", "NO_AUTHENTICATION")),
        ({"fail": "rate_limit"}, ("FAILED", "RATE_LIMITED")),
        ({"fail": "provider"}, ("FAILED", "PROVIDER_ERROR")),
        ({"exit": 0}, ("FAILED", "INCOMPLETE_STREAM")),
        ({"exit": 3}, ("FAILED", "NON_ZERO_EXIT")),
        ({"crash": "SIGKILL"}, ("FAILED", "SIGNAL")),
    ],
)
def test_each_failure_gets_its_reason_and_keeps_its_refs(perch, agent, step, expected):
    result = perch.call("run", "--json", "--agent", agent, script({"say": "Trying."}, step))
    session = json.loads(result.stdout)

    assert result.returncode == 1
    assert outcome(session) == expected
    assert session["exit_detail"]
    assert b"Trying." in perch.cat(session["stdout"])


def test_an_agent_that_keeps_retrying_a_bad_key_is_stopped(perch):
    session = perch.run("--agent", "codex", script({"fail": {"reason": "auth", "hang": True}}))
    assert outcome(session) == ("BLOCKED", "NO_AUTHENTICATION")


@every_agent
def test_denied_tools_are_listed(perch, agent):
    assert len(perch.run("--agent", agent, script({"deny": "rm -rf x"}))["denied_tools"]) == 1


def test_exit_code_9_is_not_signal_9(perch):
    exited, killed = perch.sh("exit 9"), perch.sh("kill -9 $$")

    assert (outcome(exited), exited["exit_code"]) == (("FAILED", "NON_ZERO_EXIT"), 9)
    assert (outcome(killed), killed["signal"]) == (("FAILED", "SIGNAL"), 9)
    assert "signal" not in exited
    assert "exit_code" not in killed


def test_a_missing_program_blocks_and_its_key_works_once_it_is_there(perch):
    arguments = ["--key", "k", "--", "./tool"]
    blocked = perch.run(*arguments)
    assert outcome(blocked) == ("BLOCKED", "EXECUTOR_MISSING")
    assert not blocked["launched"]

    tool = perch.work / "tool"
    tool.write_text("#!/no/such/interpreter\n")
    tool.chmod(0o755)
    assert outcome(perch.run(*arguments)) == ("BLOCKED", "EXECUTOR_MISSING")

    tool.write_text("#!/bin/sh\necho here\n")
    session = perch.run(*arguments)
    assert (session["id"], session["projection"]["text"]) == (blocked["id"], "here\n")
    assert perch.json("ls", "--state", "blocked")["sessions"] == []


def test_a_missing_agent_says_how_to_get_one(perch):
    perch.configure({"agents.codex": {"binary": "no-such-codex"}})
    session = perch.run("--agent", "codex", "Hello")

    assert outcome(session) == ("BLOCKED", "EXECUTOR_MISSING")
    assert "no-such-codex is not on PATH" in session["exit_detail"]
    assert "[agents.codex]" in session["exit_detail"]


def test_a_timeout_keeps_the_output_so_far(perch):
    session = perch.sh("echo early; sleep 600", "--timeout", "2s")
    assert outcome(session) == ("FAILED", "TIMEOUT")
    assert perch.cat(session["stdout"]) == b"early\n"


def test_ctrl_c_cancels_the_session(perch):
    process = perch.popen("run", "--json", "--", "sh", "-c", "echo $$ > pid; exec sleep 600")
    pid = read_pid(perch.work / "pid")
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=DEADLINE)

    assert process.returncode == 1
    assert outcome(json.loads(out)) == ("CANCELLED", "CANCELLED")
    assert not is_running(pid)


def test_a_proxy_that_is_not_there_gives_way_to_direct_and_says_so(perch):
    session = perch.sh("true", "--path", "caveman")
    assert (session["assigned_path"], session["path"]) == ("PATH_CAVEMAN", "PATH_DIRECT")
    assert session["path_reason"] == "PATH_REASON_PROXY_UNAVAILABLE"
    for command in (["run", "--path", "caveman", "--", "true"], ["wait", session["id"]]):
        assert perch.call(*command).stderr.count(b"fell back to direct instead of caveman") == 1
    assert b"had no gateway" in perch.ok("show", session["id"], "--wire")


@every_agent
@pytest.mark.parametrize("prompt", ["é" * 250_000, "--help is broken"], ids=["500KB", "dash"])
def test_a_prompt_arrives_as_it_is(perch, agent, prompt):
    arguments = ["-"] if len(prompt) > 1000 else [prompt]
    session = perch.run("--agent", agent, *arguments, stdin=prompt.encode())

    assert outcome(session)[0] == "SUCCEEDED"
    assert perch.launches()[0]["prompt"] == prompt


@every_agent
def test_huge_unknown_and_invalid_lines_do_not_disturb_a_run(perch, agent):
    prompt = script(
        {"flood": {"bytes": 20_000_000, "one_line": True}},
        {"raw": '{"type": "from_the_future", "item": 7}'},
        {"raw": {"hex": "fffe7b0a"}},
        {"say": "Still fine."},
    )
    session = perch.run("--agent", agent, prompt)

    assert outcome(session)[0] == "SUCCEEDED"
    assert session["projection"]["text"] == "Still fine."
    stored = perch.cat(session["stdout"])
    assert len(stored) > 20_000_000
    assert b"\xff\xfe{\n" in stored


def test_binary_output_comes_back_byte_for_byte_and_by_range(perch):
    data = os.urandom(3_000_000) + b"\0"
    (perch.work / "data").write_bytes(b"\0" + data)
    session = perch.run("--", "cat", "data")
    ref = session["stdout"]["ref"]

    assert perch.cat(session["stdout"]) == b"\0" + data
    assert perch.ok("cat", ref, "--bytes", "1048571-1048580") == data[1048570:1048580]
    assert perch.ok("logs", session["id"]) == b"\0" + data
    assert ref in session["projection"]["text"]


def test_writing_to_dev_stderr_and_dev_stdout_loses_nothing(perch):
    session = perch.sh("echo 1; echo 2 >/dev/stdout; echo a >&2; echo b >/dev/stderr; echo c >&2")
    assert perch.cat(session["stdout"]) == b"1\n2\n"
    assert perch.cat(session["stderr"]) == b"a\nb\nc\n"


def test_node_loses_nothing_when_it_exits_at_once(perch):
    code = "console.log('x'.repeat(5e6)); console.error('y'.repeat(5e6)); process.exit(0)"
    session = perch.sh(f'node -e "{code}"')
    assert (session["stdout"]["size"], session["stderr"]["size"]) == ("5000001", "5000001")


def test_awkward_paths_work(perch):
    odd = Perch(perch.root / "prüfung 100%", home=perch.root / ('ü "x" ' * 30) / ("h" * 100))
    try:
        session = odd.run("--agent", "claude", script({"run": "pwd > where"}))
        node = odd.run("--", "node", "-e", "console.log(1)")
    finally:
        odd.close()
    assert outcome(session)[0] == outcome(node)[0] == "SUCCEEDED"
    assert (odd.work / "where").read_text() == f"{odd.work}\n"


def test_a_projection_keeps_its_budget_and_its_gap_can_be_fetched(perch):
    session = perch.sh("seq 100000; echo oops >&2; exit 1", "--budget", "600")
    text = session["projection"]["text"]
    assert len(text.encode()) <= 600
    assert text.endswith("\n[stderr]\noops\n")

    ref = session["stdout"]["ref"]
    assert ref in text

    def fetch(marker):
        return perch.ok("cat", ref, marker[1], marker[2]).decode()

    body = re.sub(r"\[….*?(--lines|--bytes) (\d+-\d+).*\]\n", fetch, text.split("[stderr]")[0])
    assert re.sub(r"(?m)^\[.*\n", "", body) == perch.cat(session["stdout"]).decode()


def test_a_projection_masks_a_credential_that_the_stored_bytes_keep(perch):
    key = "sk-ant-made-up-0123456789abcdefghij"
    session = perch.sh('echo "using $SECRET"', env={"SECRET": key})
    assert session["projection"]["text"] == "using [masked]\n"
    assert key.encode() in perch.cat(session["stdout"])


def test_a_terminal_gets_colour_but_no_control_code_from_an_executor(perch):
    arguments = ["run", "--", "printf", r"\033]0;title\007\033[2Jplain\n"]
    piped = perch.call(*arguments)
    assert b"\x1b" not in piped.stdout + piped.stderr

    reader, terminal = pty.openpty()
    process = perch.popen(*arguments, stdout=terminal, stderr=terminal, env={"TERM": "xterm"})
    assert process.wait(DEADLINE) == 0
    shown = os.read(reader, 65536)
    os.close(reader)
    os.close(terminal)
    assert b"plain" in shown
    assert b"\x1b[0m" in shown
    assert b"\x1b]" not in shown
    assert b"\x1b[2J" not in shown


def test_an_id_prefix_names_a_session(perch):
    session = perch.sh("true")
    assert perch.show(session["id"][:4]) == session
    assert session["id"][:6].encode() in perch.ok("ls")
