"""Tests of perch-fake-agent and perch-fake-provider, found in $PERCH_TEST_BIN."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

ARGUMENTS = {
    "claude": ["-p", "--output-format", "stream-json", "--verbose", "--allowedTools=Bash"],
    "codex": ["exec", "--json", "-s", "workspace-write", "-c", 'approval_policy="never"'],
    "opencode": ["run", "--format", "json", "-m", "anthropic/model", "--agent", "perch"],
}
USAGE = {"input_tokens": 1, "cache_read_tokens": 20, "cache_write_tokens": 300, "output_tokens": 8}
DEADLINE = 30

every_cli = pytest.mark.parametrize("cli", ARGUMENTS)


def program(name):
    return Path(os.environ["PERCH_TEST_BIN"]).resolve() / name


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def json_lines(data):
    return [json.loads(line) for line in data.splitlines()]


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def succeeded(cli, events):
    last = events[-1] if events else {}
    if cli == "claude":
        return last.get("type") == "result" and not last["is_error"]
    if cli == "codex":
        return last.get("type") == "turn.completed"
    return last.get("type") == "step_finish" and last["part"]["reason"] == "stop"


def messages(cli, events):
    if cli == "claude":
        blocks = [event["message"]["content"][0] for event in of_type(events, "assistant")]
    elif cli == "codex":
        blocks = [event["item"] for event in of_type(events, "item.completed")]
    else:
        blocks = [event["part"] for event in of_type(events, "text")]
    return [block["text"] for block in blocks if "text" in block]


def buckets(cli, events):
    """Undoes the CLI's overlaps: uncached input, cache reads, cache writes and output."""
    if cli == "claude":
        (used,) = events[-1]["modelUsage"].values()
        names = ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"]
        return [used[name] for name in names]
    if cli == "codex":
        used = events[-1]["usage"]
        cache = [used["cached_input_tokens"], used["cache_write_input_tokens"]]
        return [used["input_tokens"] - sum(cache), *cache, used["output_tokens"]]
    steps = [event["part"]["tokens"] for event in of_type(events, "step_finish")]
    rows = [
        (s["input"], s["cache"]["read"], s["cache"]["write"], s["output"] + s["reasoning"])
        for s in steps
    ]
    return [sum(column) for column in zip(*rows, strict=True)]


def conversation_id(cli, events):
    return events[0][{"claude": "session_id", "codex": "thread_id", "opencode": "sessionID"}[cli]]


class FakeAgent:
    def __init__(self, directory, cleanup):
        self.directory = directory
        self.cleanup = cleanup

    def start(self, cli, script, *arguments, **variables):
        prompt = self.directory / "prompt"
        prompt.write_text(script if isinstance(script, str) else json.dumps(script))
        with prompt.open() as stdin:
            process = subprocess.Popen(
                [program("perch-fake-agent"), *ARGUMENTS[cli], *arguments],
                cwd=self.directory,
                env={"PATH": os.defpath, "TMPDIR": str(self.directory), **variables},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def run(self, cli, script, *arguments, **variables):
        process = self.start(cli, script, *arguments, **variables)
        stdout, stderr = process.communicate(timeout=DEADLINE)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def events(self, cli, script, *arguments, **variables):
        result = self.run(cli, script, *arguments, **variables)
        assert result.returncode == 0, result.stderr
        return json_lines(result.stdout)

    def descendant(self):
        """Waits for the file "pid" and returns its pid. The process is killed after the test."""
        file = self.directory / "pid"
        wait_until(lambda: file.exists() and file.read_text().endswith("\n"))
        pid = int(file.read_text())
        handle = os.pidfd_open(pid)

        def kill():
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            os.close(handle)

        self.cleanup.callback(kill)
        return pid


@pytest.fixture
def fake_agent(tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield FakeAgent(tmp_path, cleanup)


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
        [program("perch-fake-agent"), "--version"],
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


class FakeProvider:
    def __init__(self, directory, cleanup):
        self.script = directory / "replies.json"
        self.log = directory / "requests.jsonl"
        self.cleanup = cleanup

    def command(self, replies, *flags):
        self.script.write_text(json.dumps(replies))
        return [program("perch-fake-provider"), "--script", self.script, "--log", self.log, *flags]

    def start(self, replies, *flags):
        process = subprocess.Popen(self.command(replies, *flags), stdout=subprocess.PIPE, text=True)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        self.address = process.stdout.readline().strip().removeprefix("http://")

    def post(self, route, headers=None, tool="Bash", **body):
        connection = http.client.HTTPConnection(self.address, timeout=DEADLINE)
        self.cleanup.callback(connection.close)
        body = {"tools": [{"name": tool}] if tool else [], **body}
        connection.request("POST", f"/prefix/v1/{route}?beta=true", json.dumps(body), headers or {})
        return connection.getresponse()

    def stream(self, route, **body):
        lines = self.post(route, stream=True, **body).read().splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")]


@pytest.fixture
def fake_provider(tmp_path):
    with contextlib.ExitStack() as cleanup:
        yield FakeProvider(tmp_path, cleanup)


def test_replies_come_in_order_the_last_repeats_and_side_requests_take_none(fake_provider):
    fake_provider.start([{"text": "one"}, {"text": "two"}])
    assert json.load(fake_provider.post("messages/count_tokens"))["input_tokens"] > 0
    answers = [json.load(fake_provider.post("messages", tool=t)) for t in (None, "a", "a", "a")]
    assert [a["content"][0]["text"] for a in answers] == ["Side request", "one", "two", "two"]


def test_a_shell_reply_calls_the_tool_of_the_cli_that_asks(fake_provider):
    fake_provider.start([{"shell": "ls"}])
    for tool in ("Bash", "bash"):
        (call,) = json.load(fake_provider.post("messages", tool=tool))["content"]
        assert (call["name"], call["input"]["command"]) == (tool, "ls")
    events = fake_provider.stream("responses", tool=None, input=[{"tools": [{"name": "exec"}]}])
    (call,) = events[-1]["response"]["output"]
    assert (call["name"], json.loads(call["arguments"])) == ("exec_command", {"cmd": "ls"})


def test_each_api_reports_usage_and_the_stop_reason_in_its_own_way(fake_provider):
    fake_provider.start([{"text": "hi", "usage": USAGE, "stop": "max_tokens"}])
    start, *_, delta, stop = fake_provider.stream("messages")
    assert start["message"]["usage"]["input_tokens"] == 1
    assert (delta["usage"]["output_tokens"], delta["delta"]["stop_reason"]) == (8, "max_tokens")
    assert stop["type"] == "message_stop"
    response = fake_provider.stream("responses")[-1]["response"]
    assert response["usage"]["input_tokens"] == 321
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}


def test_an_error_reply_carries_its_status_and_headers(fake_provider):
    fake_provider.start([{"status": 429, "headers": {"Retry-After": 7}, "delay": 0.01}])
    response = fake_provider.post("responses")
    assert (response.status, response.getheader("retry-after")) == (429, "7")
    assert json.load(response)["error"]["type"] == "rate_limit_error"


@pytest.mark.parametrize("route", ["messages", "responses"])
def test_a_clean_cut_ends_the_body_and_a_dropped_one_does_not(fake_provider, route):
    fake_provider.start([{"text": "hi", "cut": "clean"}, {"text": "hi", "cut": "drop"}])
    assert fake_provider.stream(route)[-1]["type"].endswith("delta")
    with pytest.raises(http.client.IncompleteRead):
        fake_provider.stream(route)


def test_only_the_right_key_is_accepted_and_no_key_is_logged(fake_provider):
    fake_provider.start([{"text": "hi"}], "--key", "made-up-right")
    fake_provider.post("messages", {"x-api-key": "made-up-right"}, system="KEY=made-up-right")
    fake_provider.post("responses", {"Authorization": "Bearer made-up-right"})
    fake_provider.post("messages", {"x-api-key": "made-up-wrong"})
    fake_provider.post("messages")
    log = fake_provider.log.read_text()
    assert [entry["status"] for entry in json_lines(log)] == [200, 200, 401, 401]
    assert "made-up" not in log


@pytest.mark.parametrize(
    ("replies", "problem"),
    [
        ([], "no replies"),
        ({"text": "x"}, "a JSON list"),
        ([{"text": "x"}, {"txet": "x"}], 'reply 2: unknown field "txet"'),
        ([{"status": 500, "headers": {"a": "b\r\nc: d"}}], 'invalid header "a"'),
    ],
)
def test_a_bad_provider_script_is_refused_before_listening(fake_provider, replies, problem):
    command = fake_provider.command(replies)
    result = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE)
    assert (result.returncode, result.stdout) == (2, "")
    assert problem in result.stderr
