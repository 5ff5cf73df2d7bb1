import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from drivers import USAGE, buckets, conversation_id, every_cli, json_lines, messages, succeeded
from harness import BIN, DEADLINE, is_running, wait_until


@every_cli
@pytest.mark.parametrize("prompt", ["Fix it", "[WIP] not JSON", ""])
def test_an_ordinary_prompt_succeeds_with_a_message_and_usage(fake_agent, cli, prompt):
    events = fake_agent.events(cli, prompt)
    assert succeeded(cli, events)
    assert messages(cli, events) == ["Done."]
    assert buckets(cli, events) == [100, 40, 10, 20]


def test_a_script_file_with_a_bom_beats_the_prompt(fake_agent, tmp_path):
    (tmp_path / "script").write_bytes(b'\xef\xbb\xbf[\r\n{"say": "file"}\r\n]')
    events = fake_agent.events("codex", [{"say": "prompt"}], PERCH_FAKE_SCRIPT="script")
    assert messages("codex", events) == ["file"]


@every_cli
def test_tools_really_run_and_are_reported(fake_agent, cli, tmp_path):
    script = [{"write": {"path": "a b/é", "content": "abc"}}, {"run": "tr a-c X-Z < 'a b/é'"}]
    events = fake_agent.events(cli, script)
    assert (tmp_path / "a b/é").read_text() == "abc"
    assert json.dumps(str(tmp_path / "a b/é")) in json.dumps(events)
    assert '"XYZ"' in json.dumps(events)
    assert succeeded(cli, events)


def test_claude_lists_a_denied_command_and_does_not_run_it(fake_agent, tmp_path):
    (denial,) = fake_agent.events("claude", [{"deny": "touch x"}])[-1]["permission_denials"]
    assert denial["tool_input"] == {"command": "touch x"}
    assert not (tmp_path / "x").exists()


@every_cli
def test_resuming_keeps_the_id_and_accumulates_usage_as_the_cli_does(fake_agent, cli):
    script = [{"usage": USAGE}, {"run": "true"}, {"usage": USAGE}]
    events = fake_agent.events(cli, script)
    first_id = conversation_id(cli, events)
    flags = {
        "claude": [f"--resume={first_id}"],
        "codex": ["resume", first_id, "-"],
        "opencode": ["-s", first_id],
    }[cli]
    for launches in (2, 3):
        events = fake_agent.events(cli, script, *flags)
        times = 2 if cli == "opencode" else 2 * launches
        assert conversation_id(cli, events) == first_id
        assert buckets(cli, events) == [times * count for count in USAGE.values()]


@pytest.mark.parametrize(
    ("cli", "reason", "sign"),
    [
        ("claude", "auth", '"api_error_status":401'),
        ("claude", "no_credentials", "Not logged in"),
        ("claude", "rate_limit", '"api_error_status":429'),
        ("claude", "provider", '"api_error_status":500'),
        ("codex", "auth", "status 401"),
        ("codex", "no_credentials", "status 401"),
        ("codex", "rate_limit", "last status: 429"),
        ("codex", "provider", "high demand"),
        ("opencode", "auth", '"statusCode":401'),
        ("opencode", "no_credentials", "ProviderAuthError"),
        ("opencode", "rate_limit", '"statusCode":429'),
        ("opencode", "provider", '"statusCode":500'),
    ],
)
def test_a_failure_shows_its_cause_in_the_last_event(fake_agent, cli, reason, sign):
    result = fake_agent.run(cli, [{"fail": reason}])
    assert result.returncode == 1
    assert sign in result.stdout.decode().splitlines()[-1]
    assert not succeeded(cli, json_lines(result.stdout))


@every_cli
@pytest.mark.parametrize(
    ("step", "status"), [({"exit": 0}, 0), ({"exit": 3}, 3), ({"crash": "SIGSEGV"}, -11)]
)
def test_an_early_end_has_no_final_event(fake_agent, cli, step, status):
    result = fake_agent.run(cli, [{"say": "hi"}, step])
    assert result.returncode == status
    assert not succeeded(cli, json_lines(result.stdout))


@pytest.mark.parametrize(
    ("cli", "stop", "status", "last_type"),
    [
        ("claude", signal.SIGINT, 0, "result"),
        ("claude", signal.SIGTERM, 143, "assistant"),
        ("codex", signal.SIGINT, 1, "item.started"),
        ("opencode", signal.SIGINT, -signal.SIGINT, "step_start"),
    ],
)
def test_a_signal_during_a_tool_ends_the_run_as_the_cli_does(
    fake_agent, cli, stop, status, last_type
):
    process = fake_agent.start(cli, [{"run": "echo $$ > pid; exec sleep 300"}])
    tool = fake_agent.descendant()
    assert os.getsid(tool) == tool
    process.send_signal(stop)
    events = json_lines(process.communicate(timeout=DEADLINE)[0])
    assert (process.returncode, events[-1]["type"]) == (status, last_type)
    assert not succeeded(cli, events)
    if cli == "opencode":
        assert is_running(tool)
    else:
        wait_until(lambda: not is_running(tool))


def test_a_lingering_agent_has_finished_and_yields_only_to_sigkill(fake_agent):
    process = fake_agent.start("codex", [{"finish": True}, {"hang": {"ignore_signals": True}}])
    assert succeeded("codex", [json.loads(process.stdout.readline()) for _ in range(3)])

    def ignores_sigterm():
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.partition("SigIgn:")[2].split()[0], 16) >> (signal.SIGTERM - 1) & 1

    process.terminate()
    wait_until(ignores_sigterm)
    process.kill()
    assert process.wait(DEADLINE) == -signal.SIGKILL


@every_cli
@pytest.mark.parametrize(("one_line", "count"), [(False, 977), (True, 1)])
def test_a_flood_is_valid_events_with_the_requested_bytes(fake_agent, cli, one_line, count):
    events = fake_agent.events(cli, [{"flood": {"bytes": 1_000_000, "one_line": one_line}}])
    texts = messages(cli, events)
    assert (len(texts), sum(map(len, texts))) == (count, 1_000_000)


@pytest.mark.parametrize("mode", ["plain", "setsid", "double"])
def test_a_forked_process_outlives_the_agent(fake_agent, mode):
    fake_agent.events("codex", [{"fork": {"mode": mode, "pid_file": "pid"}}])
    pid = fake_agent.descendant()
    assert is_running(pid)
    assert (os.getsid(pid) == os.getsid(0)) == (mode == "plain")
    assert (os.getsid(pid) == pid) == (mode == "setsid")


def test_a_forked_process_can_hold_stdout(fake_agent):
    process = fake_agent.start("opencode", [{"fork": {"hold_stdout": True, "pid_file": "pid"}}])
    pid = fake_agent.descendant()
    assert process.wait(DEADLINE) == 0
    assert os.stat(f"/proc/{pid}/fd/1").st_ino == os.fstat(process.stdout.fileno()).st_ino


def test_raw_bytes_arrive_unchanged(fake_agent):
    script = [{"raw": "{oops"}, {"raw": {"hex": "ff00fe", "stream": "stderr"}}, {"exit": 0}]
    result = fake_agent.run("opencode", script)
    assert (result.stdout, result.stderr) == (b"{oops\n", b"\xff\x00\xfe")


def test_each_launch_is_recorded_once(fake_agent, tmp_path):
    for prompt in ("one", "two"):
        fake_agent.events("codex", prompt, "-", PERCH_FAKE_RECORD="launches", COLOUR="a=b")
    version = subprocess.check_output(
        [BIN / "perch-fake-agent", "--version"],
        cwd=tmp_path,
        env={"PERCH_FAKE_RECORD": "launches"},
    )
    fake_agent.events("claude", [{"record": "launches"}])
    first, second, third = json_lines((tmp_path / "launches").read_text())
    assert b"perch-fake-agent" in version
    assert (first["prompt"], second["prompt"], third["argv"][1]) == ("one", "two", "-p")
    assert (first["cwd"], first["environment"]["COLOUR"]) == (str(tmp_path), "a=b")


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ({"shout": "x"}, 'unknown step "shout"'),
        ({"say": "x", "run": "y"}, "one key"),
        ({"say": 3}, '"text" must be a string'),
        ({"usage": {"input": 3}}, 'unknown field "input"'),
        ({"fail": "bored"}, "one of: auth"),
        ({"exit": -1}, "from 0 to 255"),
        ({"raw": {"hex": "f"}}, "hexadecimal"),
    ],
)
def test_a_bad_step_is_named_and_nothing_runs(fake_agent, step, problem):
    result = fake_agent.run("codex", [{"say": "hi"}, step])
    assert (result.returncode, result.stdout) == (2, b"")
    assert "step 2: " in result.stderr.decode()
    assert problem in result.stderr.decode()
